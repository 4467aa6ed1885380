#include "query/totals/allocation_types.h"

#include "base/memory.h"
#include "base/text.h"
#include "image/isa/constants.h"

enum {
    MAX_LOOK_BACK = 24, /* instructions */
    GROWSLICE_TYPE_LAST_GO = 20,
};

/* How the size follows from the type. */
enum sizing {
    SIZE_VARIES,
    SIZE_OF_TYPE,
    SIZE_OF_ARRAY, /* times the argument `length` */
    SIZE_IS_FIXED, /* at `length` */
};

/* Arguments count from 1. The first rule whose name begins the callee's holds. */
static const struct rule {
    const char *callee;
    const char *text; /* the name, or with a `type` what comes before that */
    unsigned type;
    enum sizing sizing;
    unsigned length;
} rules[] = {
    {"newobject", "", 1, SIZE_OF_TYPE, 0},
    {"mallocgc", "", 2, SIZE_VARIES, 0},
    {"makeslicecopy", "[]", 1, SIZE_OF_ARRAY, 2},
    {"makeslice", "[]", 1, SIZE_OF_ARRAY, 3},
    {"growslice", "[]", 5, SIZE_VARIES, 0},
    {"moveSlice", "[]", 1, SIZE_VARIES, 0},
    {"makechan", "", 1, SIZE_VARIES, 0},
    {"makemap_small", "map", 0, SIZE_VARIES, 0},
    {"makemap", "", 1, SIZE_VARIES, 0},
    {"mapassign", "", 1, SIZE_VARIES, 0},
    {"convT16", "[2 bytes in an interface]", 0, SIZE_IS_FIXED, 2},
    {"convT32", "[4 bytes in an interface]", 0, SIZE_IS_FIXED, 4},
    {"convT64", "[8 bytes in an interface]", 0, SIZE_IS_FIXED, 8},
    {"convTstring", "[string in an interface]", 0, SIZE_IS_FIXED, 16},
    {"convTslice", "[slice in an interface]", 0, SIZE_IS_FIXED, 24},
    {"convT", "", 1, SIZE_OF_TYPE, 0},
    {"concatstring", "string", 0, SIZE_VARIES, 0},
    {"intstring", "string", 0, SIZE_VARIES, 0},
    {"slicebytetostring", "string", 0, SIZE_VARIES, 0},
    {"slicerunetostring", "string", 0, SIZE_VARIES, 0},
    {"concatbyte", "[]uint8", 0, SIZE_VARIES, 0},
    {"stringtoslicebyte", "[]uint8", 0, SIZE_VARIES, 0},
    {"stringtoslicerune", "[]int32", 0, SIZE_VARIES, 0},
};

static const struct rule *rule_for(const char *callee)
{
    for (size_t i = 0; text_starts_with(callee, "runtime.") && i < COUNT_OF(rules); i++)
        if (text_starts_with(callee + strlen("runtime."), rules[i].callee))
            return &rules[i];
    return NULL;
}

/* Runs the instructions that flow must have come through to reach the call. */
static struct constants arguments_at(struct type_reader *reader, const struct image *image,
                                     uint64_t return_address, const struct function *callee)
{
    struct constants constants = {0};
    struct go_listing *listing = &reader->listing;
    const struct go_function *caller = go_image_function_at(image_go(image), return_address - 1);
    if (!caller)
        return constants;
    if (listing->function != caller) {
        listing_free(listing);
        *listing = listing_of(image, caller);
    }
    const struct listed *code = listing->code.items;
    uint32_t call = listing_find(listing, return_address - 1), first = call;
    const struct go_function *called =
        call == LISTING_NONE ? NULL : listing_callee(listing, &code[call]);
    if (!called || called->start != callee->address)
        return constants;
    while (first && call - first < MAX_LOOK_BACK && code[first].first_source == LISTING_NONE &&
           code[first - 1].falls_through && code[first - 1].instruction.branch != BRANCH_CALL)
        first--;
    uint64_t start = code[first].address;
    constants_after(listing->is_arm ? ISA_A64 : ISA_X86_64,
                    cursor_slice(image_bytes_at(image, start), 0, code[call].address - start),
                    start, &constants);
    return constants;
}

/* Go passes the first arguments in AX, BX, CX, DI and SI, or from X0 up. */
static bool argument(const struct image *image, const struct constants *constants, unsigned number,
                     uint64_t *value)
{
    static const uint8_t amd64[] = {0, 3, 1, 7, 6};
    unsigned in_register = image_machine(image) == MACHINE_ARM64 ? number - 1 : amd64[number - 1];
    *value = constants->values[in_register];
    return constants_know(constants, in_register);
}

static bool read_typed(struct type_reader *reader, const struct rule *rule,
                       const struct image *image, const struct constants *constants, uint64_t *size)
{
    const struct go_image *go = image_go(image);
    bool has_type_first =
        strcmp(rule->callee, "growslice") == 0 && go_image_version(go) < GROWSLICE_TYPE_LAST_GO;
    uint64_t address, type_size, length;
    struct cursor name;
    if (!argument(image, constants, has_type_first ? 1 : rule->type, &address) ||
        !go_image_type_at(go, address, &name, &type_size))
        return false;
    buffer_text(&reader->name, rule->text);
    buffer_append(&reader->name, name.at, name.left);
    if (rule->sizing == SIZE_OF_TYPE)
        *size = type_size;
    else if (rule->sizing == SIZE_OF_ARRAY && argument(image, constants, rule->length, &length))
        *size = type_size * length;
    return true;
}

struct allocated_type type_reader_read(struct type_reader *reader,
                                       const struct functions *functions,
                                       const struct allocation_site *site)
{
    if (!site->function)
        return (struct allocated_type){"[the runtime's own]", SIZE_UNKNOWN};
    const struct function *callee = functions_get(functions, site->callee);
    const struct image *image = functions_get(functions, site->function)->image;
    const struct rule *rule = rule_for(callee->name);
    if (rule && !rule->type)
        return (struct allocated_type){rule->text,
                                       rule->sizing == SIZE_IS_FIXED ? rule->length : SIZE_UNKNOWN};
    uint64_t size = SIZE_UNKNOWN;
    struct constants constants = {0};
    if (rule && site->address && image == callee->image)
        constants = arguments_at(reader, image, site->address, callee);
    reader->name.size = 0;
    if (!constants.known || !read_typed(reader, rule, image, &constants, &size))
        buffer_printf(&reader->name, "[by %s]", callee->name);
    return (struct allocated_type){buffer_string(&reader->name), size};
}

void type_reader_free(struct type_reader *reader)
{
    listing_free(&reader->listing);
    buffer_free(&reader->name);
}
