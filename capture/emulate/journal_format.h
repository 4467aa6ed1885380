/* The scratch file in which the plugin logs a run. Every emulated process maps it, so nothing is
 * lost when one crashes. A header comes first, then chunks, each part of one thread's log. */
#ifndef CAPTURE_EMULATE_JOURNAL_FORMAT_H
#define CAPTURE_EMULATE_JOURNAL_FORMAT_H

#include <stdatomic.h>
#include <stdint.h>

enum {
    JOURNAL_VERSION = 2,
    JOURNAL_CHUNK_SIZE = 256 * 1024, /* the header takes the place of chunk 0 */
};

/* Where a Go program's scheduler is, as distances from its lowest executable address. */
struct go_probes {
    uint64_t gogo, gogo_end; /* both 0 if the program is not Go */
    uint64_t casgstatus, newproc1;
    uint64_t goid_offset, m_offset; /* in runtime.g */
};

/* The plugin cannot read ELF files or Go's tables, so it asks the recorder, and waits. */
enum question_kind {
    QUESTION_MARK,   /* a program is about to be loaded: is there a marked copy to load instead? */
    QUESTION_KEEP,   /* code of this file is about to run: keep it as it is now */
    QUESTION_PROBES, /* where is this program's scheduler? */
};

enum question_state {
    QUESTION_ASKED = 1,
    QUESTION_ANSWERED,
};

struct answer {
    uint32_t file;  /* its number, from 1; 0 if the recorder could not read it */
    int32_t marked; /* the recorder's descriptor of the marked copy, or -1 */
    struct go_probes probes;
};

/* Questions are numbered from 1, and take these places in turn. No lock is held, since a process
 * can be killed while it waits. */
enum {
    JOURNAL_QUESTIONS = 1024
};

struct question {
    _Atomic uint32_t asked, answered; /* the number of the last that was */
    uint32_t kind;
    int32_t tid, descriptor; /* where the file is open */
    struct answer answer;
};

/* Why the plugin could not log everything. */
enum journal_trouble {
    TROUBLE_FULL = 1,
    TROUBLE_NO_REGISTERS = 2,
    TROUBLE_EXEC_NOT_FOLLOWED = 4,
    TROUBLE_NOT_MARKED = 8,
};

struct journal_header {
    uint32_t version;
    uint32_t wants_go_truth, wants_marking;
    _Atomic uint32_t is_closed; /* the recorder wants no more */
    _Atomic uint32_t troubles;
    _Atomic uint32_t thread_count, block_count, chunk_count;
    int32_t recorder; /* its process ID */
    _Atomic uint32_t question_count;
    struct question questions[JOURNAL_QUESTIONS];
    _Atomic uint32_t question_state;
    char question[4096];
    struct go_probes answer;
};

/* A word is 0 at the end of the log. Otherwise its high bits number a block that began to run, and
 * its low bits count nanoseconds since the last entry. Block 0 means that a note starts there. */
enum {
    JOURNAL_DELTA_BITS = 12,
    JOURNAL_DELTA_LIMIT = 1 << JOURNAL_DELTA_BITS,
    JOURNAL_BLOCK_LIMIT = 1 << (32 - JOURNAL_DELTA_BITS),
    JOURNAL_CHUNK_WORDS = JOURNAL_CHUNK_SIZE / 4 - 1,
};

struct journal_chunk {
    _Atomic uint32_t thread; /* from 1 */
    uint32_t words[JOURNAL_CHUNK_WORDS];
};

enum note_kind {
    NOTE_START = 1, /* note_start; begins each log */
    NOTE_DEFINE,    /* note_define; does not move the clock */
    NOTE_BLOCK,     /* note_number: a block whose number or time does not fit a word */
    NOTE_SYSCALL,   /* note_number, an enum syscall_role: the last block ran to its end */
    NOTE_SIGNAL,    /* note_signal; the next block is a handler */
    NOTE_MAP,       /* note_map */
    NOTE_IMAGE,     /* note_map: a file that QEMU loaded. `start` is any address of its code */
    NOTE_NAME,      /* note_name */
    /* The rest are about Go. */
    NOTE_RESUME,      /* note_resume */
    NOTE_INTERRUPTED, /* note_interrupted: a signal came to a goroutine */
    NOTE_WAKE,        /* note_goroutines */
    NOTE_CREATE,      /* note_goroutines */
};

/* Notes lie among words, so they are aligned as words are. */
#define JOURNAL_PACKED __attribute__((packed, aligned(4), may_alias))

struct JOURNAL_PACKED note {
    uint32_t kind;
    uint32_t words; /* with this header */
    uint64_t time;  /* CLOCK_MONOTONIC */
};

enum start_reason {
    START_THREAD,
    START_FORK,
    START_EXEC,
};

struct JOURNAL_PACKED note_start {
    struct note note;
    uint32_t reason;
    int32_t pid, tid;
    uint32_t parent; /* the number of the thread that made this one; 0 after an exec */
};

struct JOURNAL_PACKED note_define {
    struct note note;
    uint64_t address;
    uint32_t number;
    uint16_t size;
    uint8_t last_size;
    uint8_t is_trampoline; /* QEMU's own code for leaving a signal handler, which is in no file */
    uint8_t last[16];      /* the last instruction */
    uint64_t starts;       /* a bit for each of the first 64 bytes that starts an instruction */
};

enum syscall_role {
    SYSCALL_OTHER,
    SYSCALL_EXIT_THREAD,
};

struct JOURNAL_PACKED note_number {
    struct note note;
    uint32_t number;
};

struct JOURNAL_PACKED note_signal {
    struct note note;
    uint64_t address; /* the instruction that would have run next */
    uint64_t handler;
    uint32_t is_fault;
    uint32_t is_same_frame; /* as at the thread's last signal */
};

struct JOURNAL_PACKED note_map {
    struct note note;
    uint64_t start, size, offset, inode;
    uint32_t major, minor, protection;
    uint32_t file; /* as in struct answer */
    char path[];   /* empty for anonymous memory */
};

struct JOURNAL_PACKED note_name {
    struct note note;
    char name[16];
};

enum {
    NOTE_FRAME_LIMIT = 16000
};

struct JOURNAL_PACKED note_resume {
    struct note note;
    uint64_t goroutine;
    uint64_t code_start; /* the program's lowest executable address */
    uint64_t link; /* where the goroutine would return to, if it lands in code with no frame */
    uint32_t depth;
    uint64_t stack[]; /* where it lands, then what the chain of frame pointers gives */
};

struct JOURNAL_PACKED note_interrupted {
    struct note note;
    uint64_t goroutine, address, link;
};

struct JOURNAL_PACKED note_goroutines {
    struct note note;
    uint64_t actor, target;
};

#endif
