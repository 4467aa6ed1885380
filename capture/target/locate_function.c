/* Finds every function that a name stands for: overloads, generic instances and clones too. */
#include "base/memory.h"
#include "base/text.h"
#include "capture/target/locate.h"
#include "image/symbols/name_match.h"

#include <elf.h>

enum {
    MAX_SUGGESTIONS = 5
};

struct candidate {
    struct code_place place;
    char *name; /* readable */
};

struct candidates {
    VECTOR(struct candidate) list;
};

/* A compiler's copy of a function, such as parse.constprop.0, is called in that function's place.
 */
static void drop_clone_suffix(char *name)
{
    static const char *const marks[] = {".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm."};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        char *mark = strstr(name, marks[i]);
        if (mark && strspn(mark + strlen(marks[i]), "0123456789"))
            *mark = '\0';
    }
}

/* Takes over `name`. */
static void consider(struct candidates *candidates, const struct loaded_code *code,
                     const struct symbol *symbol, char *name)
{
    struct candidate candidate = {.name = name};
    if (!code_place_at(&candidate.place, code, symbol->start)) {
        free(name);
        return;
    }
    candidate.place.function = symbol;
    vector_push(&candidates->list, candidate);
}

static void find_candidates(struct candidates *candidates, const struct loaded_code *code,
                            const char *typed)
{
    /* This alone knows aliases, mangled names and Go's wrappers. */
    const struct symbol *named = symbols_named(code->image, typed);
    if (named)
        consider(candidates, code, named, xstrdup(typed));
    size_t count;
    const struct symbol *symbols = symbols_all(code->image, &count);
    for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        if (symbol == named || !symbol->name || symbol->owner || symbol->is_wrapper)
            continue;
        char *name = symbol_readable_name(symbol->name);
        if (!name_fit(typed, name))
            drop_clone_suffix(name);
        if (name_fit(typed, name))
            consider(candidates, code, symbol, name);
        else
            free(name);
    }
}

static bool can_be_overloaded(const struct code_place *place)
{
    return text_starts_with(place->function->name, "_Z") ||
           text_starts_with(place->function->name, "_R");
}

/* Such a symbol, as strlen in glibc, is only what chooses the function's code at load time. */
static bool is_resolver(const struct code_place *place)
{
    struct cursor table = image_section(place->code->image, ".dynsym", NULL);
    Elf64_Sym symbol;
    for (const uint8_t *bytes; (bytes = cursor_bytes(&table, sizeof symbol));) {
        memcpy(&symbol, bytes, sizeof symbol);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC &&
            symbol.st_value == place->link_address)
            return true;
    }
    return false;
}

static bool check_resolvers(const struct location *location, const char *typed, struct error *error)
{
    VECTOR_EACH (place, &location->places) {
        if (!is_resolver(place))
            continue;
        error_format(error, "%s chooses the code of %s as it is loaded, so calls go elsewhere",
                     place->code->path, typed);
        return error_hint(error, "name %s@plt, or the variant that a report shows", typed);
    }
    return true;
}

static bool explain_absence(const struct location *location, const char *typed, struct error *error)
{
    struct buffer similar = {0};
    unsigned found = 0;
    VECTOR_EACH (code, &location->code) {
        size_t count;
        const struct symbol *symbols = symbols_all(code->image, &count);
        for (size_t i = 0; i < count && found < MAX_SUGGESTIONS; i++) {
            char *name = symbols[i].name ? symbol_readable_name(symbols[i].name) : NULL;
            if (name && !symbols[i].is_wrapper && strcasestr(name, typed))
                buffer_printf(&similar, "%s%s", found++ ? ", " : "", name);
            free(name);
        }
    }
    error_format(error, "no function '%s' in the program or its libraries", typed);
    if (found)
        error_add_hint(error, "similar names: %s", buffer_string(&similar));
    buffer_free(&similar);
    error_add_hint(error, "an inlined function has no address: trigger on FILE:LINE, or mark it "
                          "//go:noinline or __attribute__((noinline))");
    return error_hint(error, "if a script or wrapper starts the program, attach with -p instead");
}

bool locate_function(struct location *location, const char *name, struct error *error)
{
    struct candidates candidates = {0};
    VECTOR_EACH (code, &location->code)
        find_candidates(&candidates, code, name);
    struct name_match match = {.typed = name};
    VECTOR_EACH (candidate, &candidates.list)
        name_match_consider(&match, candidate->name);
    bool is_clear = name_match_finish(&match, error);
    VECTOR_EACH (candidate, &candidates.list) {
        const struct code_place *place = &candidate->place;
        /* A function of the program hides a library's of that name, but not its overloads. */
        if (is_clear && name_match_takes(&match, candidate->name) &&
            (place->code->is_program || !location->is_final)) {
            vector_push(&location->places, *place);
            location->is_final |= place->code->is_program && match.best >= NAME_FITS_GENERIC &&
                                  !can_be_overloaded(place);
        }
        free(candidate->name);
    }
    if (is_clear && match.best == NAME_FITS_EXACTLY)
        is_clear = check_resolvers(location, name, error);
    name_match_free(&match);
    vector_free(&candidates.list);
    return is_clear && (location->places.count || explain_absence(location, name, error));
}
