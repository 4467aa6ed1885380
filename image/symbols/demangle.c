#include "base/memory.h"
#include "base/text.h"
#include "image/symbols/symbols.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

/* Back references let a short mangled name stand for an enormous one. */
enum {
    MAX_DEMANGLED_SIZE = 64 * 1024
};

struct demangling {
    struct buffer *text;
    jmp_buf too_long;
};

static void append_piece(const char *piece, size_t size, void *context)
{
    struct demangling *demangling = context;
    if (demangling->text->size + size > MAX_DEMANGLED_SIZE)
        longjmp(demangling->too_long, 1);
    buffer_append(demangling->text, piece, size);
}

/* Leaves out parameter types and Rust's hashes, as perf does. */
static bool demangle(const char *name, struct buffer *text)
{
    struct demangling demangling = {.text = text};
    if (!text_starts_with(name, "_Z") && !text_starts_with(name, "_R"))
        return false;
    if (setjmp(demangling.too_long))
        return false;
    /* Rust goes first, since its older names are valid C++ names too. */
    if (rust_demangle_callback(name, DMGL_NO_OPTS, append_piece, &demangling))
        return true;
    text->size = 0;
    return cplus_demangle_v3_callback(name, DMGL_NO_OPTS, append_piece, &demangling);
}

/* Where a symbol version such as "@@GLIBC_2.14" or "@plt" starts. The name of a Go function, or
 * one that a JIT compiler gave, can hold an @ too. */
static size_t length_before_suffix(const char *name)
{
    size_t length = strcspn(name, "@");
    return length && strcspn(name, ".: /") >= length ? length : strlen(name);
}

char *symbol_readable_name(const char *name)
{
    size_t length = length_before_suffix(name);
    char *bare = xstrndup(name, length);
    struct buffer text = {0};
    if (!demangle(bare, &text)) {
        text.size = 0;
        buffer_text(&text, bare);
    }
    if (strcmp(name + length, "@plt") == 0)
        buffer_text(&text, "@plt");
    free(bare);
    return buffer_string(&text);
}
