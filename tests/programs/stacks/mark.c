/* Prints a line for each frame, innermost first: "FILE OFFSET", or "signal" after the trampoline of
 * one. "end" follows the last. */
#include "mark.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>
#include <unwind.h>

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *context, void *unused)
{
    (void)unused;
    int is_interrupted = 0;
    _Unwind_Ptr resume = _Unwind_GetIPInfo(context, &is_interrupted);
    if (!resume)
        return _URC_END_OF_STACK;
    char *address = (char *)resume - !is_interrupted;
    /* dladdr would search the symbols, and fill most of the trace. */
    struct dl_find_object object;
    const struct link_map *file = _dl_find_object(address, &object) ? NULL : object.dlfo_link_map;
    const char *name = !file ? "none" : *file->l_name ? file->l_name : program_invocation_name;
    dprintf(STDOUT_FILENO, "%s%s %tx\n", is_interrupted ? "signal\n" : "", name,
            address - (char *)(file ? file->l_addr : 0));
    return _URC_NO_REASON;
}

#ifdef __x86_64__
/* QEMU 7.2 enters signal handlers with a misaligned stack. */
__attribute__((force_align_arg_pointer))
#endif
CALLED void
mark(void)
{
    _Unwind_Backtrace(print_frame, NULL);
    dprintf(STDOUT_FILENO, "end\n");
}
