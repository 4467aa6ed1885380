#include "tests/support/etm_random.h"

#include "base/memory.h"
#include "tests/support/etm_compare.h"

#define NOP 0xd503201f
#define ISB 0xd5033fdf
#define WFI 0xd503207f
#define RET 0xd65f03c0
#define BR 0xd61f0020
#define BLR 0xd63f0020
#define ERET 0xd69f03e0
#define B 0x14000000
#define BL 0x94000000
#define CBZ 0xb4000000
#define RETURN_STACK_SIZE 15

struct run {
    uint64_t random;
    const uint32_t *program;
    unsigned features;
    struct buffer *out;
    uint32_t at; /* a word of the program */
    uint64_t instructions, time;
    uint64_t atoms;
    uint32_t atom_count;
    uint64_t addresses[3];
    bool has_context, has_time;
    uint32_t returns[RETURN_STACK_SIZE];
    size_t depth;
};

uint32_t etm_random(uint64_t *state, uint32_t below)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * below >> 32);
}

void etm_random_program(uint64_t seed, uint32_t program[ETM_PROGRAM_WORDS])
{
    static const uint32_t mix[] = {NOP, NOP, NOP, NOP, NOP, NOP, NOP, NOP, NOP, NOP, NOP, CBZ,
                                   CBZ, CBZ, CBZ, B,   BL,  BL,  RET, RET, BR,  BLR, ISB, WFI};
    for (uint32_t i = 0; i < ETM_PROGRAM_WORDS; i++) {
        uint32_t word = mix[etm_random(&seed, COUNT_OF(mix))];
        uint32_t offset = etm_random(&seed, ETM_PROGRAM_WORDS) - i;
        program[i] = word == CBZ               ? word | (offset & 0x7ffff) << 5
                     : word == B || word == BL ? word | (offset & 0x3ffffff)
                                               : word;
    }
    program[ETM_PROGRAM_WORDS - 1] = ERET;
}

static bool chance(struct run *run, uint32_t one_in)
{
    return etm_random(&run->random, one_in) == 0;
}

/* The header that holds the first `count` atoms, or 0. */
static uint8_t atom_header(uint64_t atoms, uint32_t count)
{
    static const struct {
        uint8_t count, atoms, header;
    } odd[] = {{4, 0xe, 0xdc}, {4, 0, 0xdd},   {4, 0xa, 0xde},  {4, 0x5, 0xdf},
               {5, 0, 0xd5},   {5, 0xa, 0xd6}, {5, 0x15, 0xd7}, {5, 0x1e, 0xf5}};
    atoms &= (1U << count) - 1;
    if (count <= 3)
        return (uint8_t)((count == 1 ? 0xf6 : count == 2 ? 0xd8 : 0xf8) | atoms);
    for (size_t i = 0; i < COUNT_OF(odd); i++)
        if (odd[i].count == count && odd[i].atoms == atoms)
            return odd[i].header;
    uint32_t last = 1U << (count - 1);
    return (atoms | last) == 2 * last - 1 ? (uint8_t)((atoms & last ? 0xc0 : 0xe0) + count - 4) : 0;
}

static void flush_atoms(struct run *run)
{
    while (run->atom_count) {
        uint32_t count = run->atom_count;
        while (count > 1 && (!atom_header(run->atoms, count) || chance(run, 8)))
            count--;
        buffer_u8(run->out, atom_header(run->atoms, count));
        run->atoms >>= count;
        run->atom_count -= count;
    }
}

static void put_header(struct run *run, unsigned header)
{
    flush_atoms(run);
    buffer_u8(run->out, (uint8_t)header);
}

/* `headers` are those of an exact match, a short, a 32-bit and a 64-bit address; 0 if there is
 * none. */
static void put_address(struct run *run, const uint8_t headers[4], uint32_t word)
{
    uint64_t address = ETM_PROGRAM_ADDRESS + 4 * (uint64_t)word;
    uint64_t change =
        chance(run, 8) || !run->has_context ? UINT64_MAX : address ^ run->addresses[0];
    unsigned match = 0;
    while (match < 3 && run->addresses[match] != address)
        match++;
    if (headers[0] && match < 3) {
        put_header(run, headers[0] + match);
    } else if (headers[1] && change < 1 << 17) {
        put_header(run, headers[1]);
        buffer_u8(run->out, (address >> 2 & 0x7f) | (change >> 9 ? 0x80 : 0));
        if (change >> 9)
            buffer_u8(run->out, (uint8_t)(address >> 9));
    } else {
        uint64_t raw = address >> 16 << 16 | (address >> 9 & 0x7f) << 8 | (address >> 2 & 0x7f);
        put_header(run, headers[change >> 32 ? 3 : 2]);
        buffer_append(run->out, &raw, change >> 32 ? 8 : 4);
    }
    memmove(run->addresses + 1, run->addresses, 2 * sizeof address);
    run->addresses[0] = address;
}

static void put_target(struct run *run)
{
    put_address(run, (const uint8_t[]){0x90, 0x95, 0x9a, 0x9d}, run->at);
}

static void put_position(struct run *run)
{
    bool has_id = run->features & ETM_WITH_CONTEXT_ID;
    put_address(run, (const uint8_t[]){0, 0, 0x82, 0x85}, run->at);
    buffer_u8(run->out, has_id ? 0xb0 : 0x30);
    if (has_id)
        buffer_u32(run->out, 100 + etm_random(&run->random, 3));
    run->has_context = true;
}

static void put_time(struct run *run)
{
    if (run->features & ETM_WITH_TIMESTAMPS) {
        uint64_t before = run->has_time ? run->time : 0;
        run->time += 1 + etm_random(&run->random, 300);
        put_header(run, 0x02);
        for (uint64_t rest = run->time, change = rest ^ before; change; rest >>= 7, change >>= 7)
            buffer_u8(run->out, (rest & 0x7f) | (change >> 7 ? 0x80 : 0));
        run->has_time = true;
    } else if (run->features & ETM_WITH_CYCLES && chance(run, 2)) {
        put_header(run, 0x10 + etm_random(&run->random, 4));
    } else if (run->features & ETM_WITH_CYCLES) {
        put_header(run, 0x0e);
        buffer_varint(run->out, etm_random(&run->random, 5000));
    }
}

static void put_sync(struct run *run, bool turns_on)
{
    flush_atoms(run);
    buffer_zeros(run->out, 11);
    buffer_append(run->out, "\x80\x01\x09", 3);
    buffer_u8(run->out, (run->features & ETM_WITH_CYCLES) != 0);
    buffer_u8(run->out, 4); /* the threshold of cycle counts */
    memset(run->addresses, 0, sizeof run->addresses);
    run->depth = 0;
    run->has_time = false;
    if (turns_on)
        put_header(run, 0x04);
    put_position(run);
    put_time(run);
}

static bool takes_atom(const struct run *run, uint32_t word)
{
    return word != NOP && (word != WFI || run->features & ETM_WITH_WAIT_ATOMS);
}

static void take_exception(struct run *run)
{
    for (; !takes_atom(run, run->program[run->at]) && !chance(run, 3); run->at++)
        run->instructions++;
    put_header(run, 0x06);
    buffer_u8(run->out, chance(run, 2) ? 2 << 1 | 1 : 14 << 1 | 1); /* a call, or an IRQ */
    put_target(run);
    if (chance(run, 2)) { /* the handler is not traced */
        put_time(run);
        put_header(run, 0x04);
        run->depth = 0;
    } else {
        run->at = etm_random(&run->random, ETM_PROGRAM_WORDS);
    }
    put_position(run);
}

static void take_indirect(struct run *run, uint32_t word)
{
    bool returns = word == RET && run->depth && !chance(run, 8);
    run->at = returns ? run->returns[run->depth - 1] : etm_random(&run->random, ETM_PROGRAM_WORDS);
    if (returns && run->features & ETM_WITH_RETURN_STACK && !(run->features & ETM_WITH_ETE))
        run->depth--;
    else
        put_target(run);
}

/* Runs through the next instruction that takes an atom. Returns whether its target is implied. */
static bool take_branch(struct run *run)
{
    for (; !takes_atom(run, run->program[run->at]); run->at++)
        run->instructions++;
    run->instructions++;
    uint32_t from = run->at++, word = run->program[from];
    bool is_cbz = (word & 0xff000000) == CBZ, is_direct = (word & 0x7c000000) == B;
    bool taken = !is_cbz || chance(run, 2);
    if (taken && word != ISB && word != WFI && run->features & ETM_WITH_ETE && chance(run, 8)) {
        put_address(run, (const uint8_t[]){0xb0, 0xb4, 0xb6, 0xb8}, from);
    } else {
        run->atoms |= (uint32_t)taken << run->atom_count;
        if (++run->atom_count == 24)
            flush_atoms(run);
    }
    if ((is_direct && word >> 31) || word == BLR) {
        if (run->depth == RETURN_STACK_SIZE)
            memmove(run->returns, run->returns + 1, --run->depth * sizeof *run->returns);
        run->returns[run->depth++] = run->at;
    }
    size_t depth = run->depth;
    if (is_direct || (is_cbz && taken))
        run->at = (from + (is_cbz ? word >> 5 : word)) % ETM_PROGRAM_WORDS;
    else if (!is_cbz && word != ISB && word != WFI)
        take_indirect(run, word);
    return run->depth < depth;
}

uint64_t etm_random_trace(uint64_t seed, const uint32_t program[ETM_PROGRAM_WORDS],
                          unsigned features, size_t size, struct buffer *out)
{
    struct run run = {
        .random = seed, .program = program, .features = features, .out = out, .time = 1 << 20};
    put_sync(&run, true);
    while (out->size < size) {
        if (take_branch(&run))
            continue;
        if (chance(&run, 16))
            put_time(&run);
        if (chance(&run, 40))
            take_exception(&run);
        if (chance(&run, 300))
            put_sync(&run, false);
        if (chance(&run, 1000)) {
            put_header(&run, 0x00);
            buffer_u8(out, 0x05); /* an overflow */
            run.at = etm_random(&run.random, ETM_PROGRAM_WORDS);
            put_sync(&run, true);
        }
    }
    flush_atoms(&run);
    return run.instructions;
}
