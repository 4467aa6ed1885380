/* On some damaged trace, OpenCSD 1.3.3 drops address elements without freeing them. It is the only
 * C++ here, and a leak's stack ends at operator new. The sanitized tests still see all its leaks.
 */
#ifndef TESTS_FUZZ_LIBRARY_LEAKS_H
#define TESTS_FUZZ_LIBRARY_LEAKS_H

#include <sanitizer/lsan_interface.h>

const char *__lsan_default_suppressions(void)
{
    return "leak:operator new\n";
}

#endif
