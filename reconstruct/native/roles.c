#include "reconstruct/native/roles.h"

#include "base/memory.h"
#include "base/text.h"

/* Without the underscores that their aliases start with. */
static const struct {
    const char *name;
    enum native_role role;
} known[] = {
    {"longjmp", NATIVE_LONG_JUMP},
    {"longjmp_chk", NATIVE_LONG_JUMP},
    {"siglongjmp", NATIVE_LONG_JUMP},
    {"setjmp", NATIVE_SET_JUMP},
    {"sigsetjmp", NATIVE_SET_JUMP},
    {"getcontext", NATIVE_SET_JUMP},
    {"Unwind_Resume", NATIVE_UNWINDER},
    {"fork", NATIVE_FORK},
    {"Fork", NATIVE_FORK},
    {"vfork", NATIVE_FORK},
    {"swapcontext", NATIVE_SWAP_CONTEXT},
    {"setcontext", NATIVE_SET_CONTEXT},
};

static enum native_role role_named(const char *name)
{
    name += strspn(name, "_");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (name[0] != known[i].name[0] || !text_starts_with(name, known[i].name))
            continue;
        const char *version = name + strlen(known[i].name);
        if (!*version || (*version == '@' && strcmp(version, "@plt") != 0))
            return known[i].role;
    }
    return NATIVE_PLAIN;
}

void native_roles_declare(const struct image *image, struct watch_list *list)
{
    size_t count;
    const struct symbol *symbols = symbols_all(image, &count);
    for (size_t i = 0; i < count; i++)
        if (symbols[i].name && role_named(symbols[i].name) >= NATIVE_SET_JUMP)
            watch_list_add(list, WATCH_ARRIVALS, symbols[i].start, symbols[i].start + 1, 0);
}

enum native_role native_role_of(struct native_roles *roles, uint32_t function)
{
    vector_cover(&roles->by_function, function);
    uint8_t *role = &roles->by_function.items[function];
    if (!*role)
        *role = role_named(functions_get(roles->functions, function)->name);
    return *role;
}
