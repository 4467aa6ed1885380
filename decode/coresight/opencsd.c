#include "decode/coresight/opencsd.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "decode/coresight/speculation.h"

#include <pthread.h>

/* The leak sanitizer's, where it is linked. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__attribute__((weak)) void __lsan_disable(void), __lsan_enable(void);

/* The library keeps its decoders in global lists. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

/* Any valid ID serves for a source that has no frames. */
#define SOLE_TRACE_ID 1

/* The library's cache takes a read that wraps past the last address for a hit, and copies from far
 * outside itself. */
#define LAST_READABLE (UINT64_MAX - 16)
#define TAIL_CHAIN_ADDRESS 0xfffffffe

struct session {
    const struct trace_unit *unit;
    const struct opencsd_client *client;
    dcd_tree_handle_t tree;
    uint64_t fed;
    bool stopped;
    bool has_trace_info, wants_address; /* of an ETMv4 decoder */
    const struct held_packet *stand_in; /* takes the place of the next packet */
    bool has_sync;                      /* the library has had one since it was reset */
    bool is_returning;                  /* from an exception, and no address has come */
};

static enum etm_packet_kind v4_kind(ocsd_etmv4_i_pkt_type type)
{
    switch (type) {
    case ETM4_PKT_I_ASYNC:
        return PACKET_SYNC;
    case ETM4_PKT_I_TRACE_INFO:
        return PACKET_TRACE_INFO;
    case ETM4_PKT_I_TIMESTAMP:
        return PACKET_TIMESTAMP;
    case ETM4_PKT_I_TRACE_ON:
        return PACKET_TRACE_ON;
    case ETM4_PKT_I_EXCEPT:
        return PACKET_EXCEPTION;
    case ETM4_PKT_I_EXCEPT_RTN:
        return PACKET_EXCEPTION_RETURN;
    case ETM4_PKT_I_CANCEL_F1:
    case ETM4_PKT_I_CANCEL_F1_MISPRED:
    case ETM4_PKT_I_MISPREDICT:
    case ETM4_PKT_I_CANCEL_F2:
    case ETM4_PKT_I_CANCEL_F3:
        return PACKET_CANCEL;
    case ETM4_PKT_I_DISCARD:
    case ETM4_PKT_I_OVERFLOW:
        return PACKET_DISCARD;
    case ETM4_PKT_I_BAD_SEQUENCE:
    case ETM4_PKT_I_BAD_TRACEMODE:
    case ETM4_PKT_I_RESERVED:
    case ETM4_PKT_I_RESERVED_CFG:
        return PACKET_BAD;
    case ETE_PKT_I_TS_MARKER:
        return PACKET_OTHER;
    default:
        break;
    }
    /* The other types are numbered as their header bytes. */
    if (type >= ETM4_PKT_I_CTXT && type < ETM4_PKT_I_Q)
        return PACKET_POSITION;
    return type >= ETM4_PKT_I_Q && type <= 0xff ? PACKET_ATOMS : PACKET_OTHER;
}

static void read_v4(struct etm_packet *packet, const ocsd_etmv4_i_pkt *raw)
{
    packet->kind = v4_kind(raw->type);
    packet->address = raw->v_addr.val;
    packet->counts_cycles = raw->trace_info.bits.cc_enabled;
    packet->value =
        packet->kind == PACKET_TIMESTAMP ? raw->ts.timestamp : raw->exception_info.exceptionType;
    if (packet->kind == PACKET_POSITION) {
        packet->has_address = raw->type != ETM4_PKT_I_CTXT;
        packet->has_context = raw->type < ETM4_PKT_I_ADDR_MATCH && raw->context.updated;
    }
}

static void read_i_sync(struct etm_packet *packet, ocsd_iSync_reason reason)
{
    packet->kind = reason == iSync_Periodic ? PACKET_POSITION : PACKET_TRACE_ON;
    packet->has_address = packet->has_context = true;
}

static void read_branch(struct etm_packet *packet, unsigned exception)
{
    packet->kind = exception ? PACKET_EXCEPTION : PACKET_BRANCH;
    packet->has_address = true;
    packet->value = exception;
}

static void read_v3(struct etm_packet *packet, const ocsd_etmv3_pkt *raw)
{
    packet->address = raw->addr.val;
    packet->value = raw->timestamp;
    switch (raw->type) {
    case ETM3_PKT_A_SYNC:
        packet->kind = PACKET_SYNC;
        break;
    case ETM3_PKT_TIMESTAMP:
        packet->kind = PACKET_TIMESTAMP;
        break;
    case ETM3_PKT_P_HDR:
        packet->kind = raw->atom.num ? PACKET_ATOMS : PACKET_OTHER;
        break;
    case ETM3_PKT_I_SYNC:
    case ETM3_PKT_I_SYNC_CYCLE:
        read_i_sync(packet, raw->isync_info.reason);
        break;
    case ETM3_PKT_BRANCH_ADDRESS:
        read_branch(packet, raw->exception.bits.present ? raw->exception.number : 0);
        break;
    default:
        packet->kind = raw->type >= ETM3_PKT_BAD_SEQUENCE ? PACKET_BAD : PACKET_OTHER;
    }
}

static void read_ptm(struct etm_packet *packet, const ocsd_ptm_pkt *raw)
{
    packet->address = raw->addr.val;
    packet->value = raw->timestamp;
    switch (raw->type) {
    case PTM_PKT_A_SYNC:
        packet->kind = PACKET_SYNC;
        break;
    case PTM_PKT_TIMESTAMP:
        packet->kind = PACKET_TIMESTAMP;
        break;
    case PTM_PKT_ATOM:
    case PTM_PKT_WPOINT_UPDATE:
        packet->kind = PACKET_ATOMS;
        break;
    case PTM_PKT_I_SYNC:
        read_i_sync(packet, raw->i_sync_reason);
        break;
    case PTM_PKT_BRANCH_ADDRESS:
        read_branch(packet, raw->exception.bits.present ? raw->exception.number : 0);
        break;
    default:
        packet->kind = raw->type >= PTM_PKT_BAD_SEQUENCE ? PACKET_BAD : PACKET_OTHER;
    }
}

/* The library's ETMv4 decoder reads past the end of its stack if it commits an exception or a Q
 * element before their address has come. Any count of speculative elements can make it do so. So it
 * is told that the unit does not speculate, gets no such count, and gets nothing between an
 * exception and its address. Changing the packet is the only way to withhold it in the C API. */
static void screen_v4(struct session *session, struct etm_packet *packet, ocsd_etmv4_i_pkt *raw)
{
    raw->curr_spec_depth = raw->commit_elements = 0;
    if (raw->type == ETM4_PKT_I_INCOMPLETE_EOT)
        return;
    session->has_trace_info |= packet->kind == PACKET_TRACE_INFO;
    bool is_out_of_turn =
        session->wants_address && packet->kind != PACKET_POSITION && packet->kind != PACKET_DISCARD;
    if (session->has_trace_info &&
        (is_out_of_turn || packet->kind == PACKET_CANCEL || raw->type == ETM4_PKT_I_COMMIT))
        packet->kind = PACKET_BAD;
    if (packet->kind == PACKET_BAD || (!session->has_trace_info && packet->kind != PACKET_SYNC))
        raw->type = ETM4_PKT_I_BAD_SEQUENCE;
    session->has_trace_info &= packet->kind < PACKET_DISCARD;
    session->wants_address =
        session->has_trace_info &&
        (opencsd_wants_address(raw) || (session->wants_address && !packet->has_address));
}

static void monitor(const void *context, ocsd_datapath_op_t op, ocsd_trc_index_t index,
                    const void *raw, uint32_t size, const uint8_t *bytes)
{
    (void)size, (void)bytes;
    struct session *session = (struct session *)context;
    if (op != OCSD_OP_DATA)
        return;
    struct etm_packet packet = {.offset = opencsd_widen(index, session->fed), .raw = raw};
    if (session->stand_in)
        *(ocsd_etmv4_i_pkt *)raw = session->stand_in->raw;
    if (unit_is_v4(session->unit))
        read_v4(&packet, raw);
    else if (session->unit->protocol == ETM_V3)
        read_v3(&packet, raw);
    else
        read_ptm(&packet, raw);
    if (unit_is_v4(session->unit) && session->client->element)
        screen_v4(session, &packet, (ocsd_etmv4_i_pkt *)raw);
    session->stopped =
        session->stopped || !session->client->packet(session->client->context, &packet);
}

static ocsd_err_t create_decoder(const struct session *session, int flags, unsigned char *id)
{
    const struct trace_unit *unit = session->unit;
    const uint32_t *value = unit->registers;
    ocsd_core_profile_t profile = unit->profile == PROFILE_M   ? profile_CortexM
                                  : unit->profile == PROFILE_R ? profile_CortexR
                                                               : profile_CortexA;
    if (!unit_is_v4(unit)) {
        ocsd_etmv3_cfg v3 = {value[ETMIDR], value[ETMCR], value[ETMCCER],
                             SOLE_TRACE_ID, ARCH_V7,      profile};
        ocsd_ptm_cfg ptm = {value[ETMIDR], value[ETMCR], value[ETMCCER],
                            SOLE_TRACE_ID, ARCH_V7,      profile};
        return unit->protocol == ETM_V3
                   ? ocsd_dt_create_decoder(session->tree, OCSD_BUILTIN_DCD_ETMV3, flags, &v3, id)
                   : ocsd_dt_create_decoder(session->tree, OCSD_BUILTIN_DCD_PTM, flags, &ptm, id);
    }
    /* Later A64 only adds branches, in encodings that were undefined, so the latest always serves.
     */
    ocsd_arch_version_t arch = ARCH_AA64;
    if (unit->profile == PROFILE_M)
        arch = unit_version(unit) < 0x42 ? ARCH_V7 : ARCH_V8;
    /* ETE is ETMv4 with a higher version, and the C API lists packets only under that name. */
    ocsd_etmv4_cfg v4 = {.reg_idr0 = value[TRCIDR0],
                         .reg_idr1 = (value[TRCIDR1] & ~0xff0U) | unit_version(unit) << 4,
                         .reg_idr2 = value[TRCIDR2],
                         .reg_idr8 = session->client->element ? 0 : value[TRCIDR8],
                         .reg_configr = value[TRCCONFIGR],
                         .reg_traceidr = SOLE_TRACE_ID,
                         .arch_ver = arch,
                         .core_prof = profile};
    /* Left to recover by itself, as from an empty return stack, it frees elements that it goes on
     * to use. */
    flags |= OCSD_OPFLG_PKTDEC_HALT_BAD_PKTS;
    return ocsd_dt_create_decoder(session->tree, OCSD_BUILTIN_DCD_ETMV4I, flags, &v4, id);
}

static void silence_library(void)
{
    /* Its log of errors is global, and has no lock. */
    ocsd_def_errlog_init(OCSD_ERR_SEV_NONE, 0);
}

/* OpenCSD 1.3.3 never frees the 32 bytes that hold this callback. */
static ocsd_err_t attach_elements(dcd_tree_handle_t tree, const struct opencsd_client *client)
{
    if (__lsan_disable)
        __lsan_disable();
    ocsd_err_t result = ocsd_dt_set_gen_elem_outfn(tree, client->element, client->context);
    if (__lsan_enable)
        __lsan_enable();
    return result;
}

static void open_session(struct session *session)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_library);
    const struct opencsd_client *client = session->client;
    union {
        FnDefPktDataMon function;
        void *pointer;
    } callback = {monitor};
    unsigned char id = 0;

    pthread_mutex_lock(&library_lock);
    dcd_tree_handle_t tree = session->tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
    int flags = client->element ? OCSD_CREATE_FLG_FULL_DECODER : OCSD_CREATE_FLG_PACKET_PROC;
    bool failed =
        !tree || create_decoder(session, flags, &id) ||
        ocsd_dt_attach_packet_callback(tree, id, OCSD_C_API_CB_PKT_MON, callback.pointer, session);
    if (!failed && client->element)
        failed = attach_elements(tree, client) ||
                 ocsd_dt_add_callback_mem_acc(tree, 0, LAST_READABLE, OCSD_MEM_SPACE_ANY,
                                              client->read_code, client->context);
    pthread_mutex_unlock(&library_lock);
    if (failed)
        BUG("OpenCSD refused a checked %s unit", unit_protocol_name(session->unit));
}

static void close_session(struct session *session)
{
    if (!session->stopped)
        ocsd_dt_process_data(session->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    pthread_mutex_lock(&library_lock);
    ocsd_destroy_dcd_tree(session->tree);
    pthread_mutex_unlock(&library_lock);
}

static void feed(struct session *session, struct cursor bytes)
{
    while (bytes.left && !session->stopped) {
        /* The bytes are passed in small pieces, because the packet callback cannot stop the
         * library. */
        uint32_t size = (uint32_t)LESSER(bytes.left, 256), used = 0;
        ocsd_datapath_resp_t response = ocsd_dt_process_data(
            session->tree, OCSD_OP_DATA, (ocsd_trc_index_t)session->fed, size, bytes.at, &used);
        if (OCSD_DATA_RESP_IS_FATAL(response)) {
            if (session->client->failed)
                session->client->failed(session->client->context);
            ocsd_dt_process_data(session->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
            session->has_sync = session->has_trace_info = session->wants_address = false;
        }
        used = LESSER(GREATER(used, 1), size);
        cursor_bytes(&bytes, used);
        session->fed += used;
    }
}

/* Feeds `bytes`, and then all that `reader` has unless it is NULL. */
static void decode(const struct trace_unit *unit, const struct opencsd_client *client,
                   struct cursor bytes, struct piece_reader *reader)
{
    struct session session = {.unit = unit, .client = client};
    open_session(&session);
    feed(&session, bytes);
    while (reader && !session.stopped && piece_reader_next(reader, 0))
        feed(&session, cursor_of(reader->window.bytes, reader->window.size));
    close_session(&session);
}

/* The C API takes only bytes. So the decoder is fed a packet of no consequence, and the monitor
 * puts the real one in its place. */
static void feed_packet(struct session *session, const struct held_packet *packet)
{
    static const uint8_t atom = ETM4_PKT_I_ATOM_F1;
    size_t size = 1;
    const uint8_t *bytes = session->has_sync ? &atom : unit_sync(session->unit, &size);
    session->has_sync = true;
    session->fed = packet->offset;
    session->stand_in = packet;
    feed(session, cursor_of(bytes, size));
    session->stand_in = NULL;
}

/* An exception return that is tail-chained has no address, so the library would take one from its
 * return stack. It is given the address that marks a tail chain. */
static void decode_committed(void *context, const struct held_packet *packet)
{
    struct session *session = context;
    if (packet->kind == PACKET_EXCEPTION && session->is_returning) {
        struct held_packet target = *packet;
        target.raw.type = ETM4_PKT_I_ADDR_L_32IS1;
        target.raw.v_addr.val = TAIL_CHAIN_ADDRESS;
        target.raw.v_addr_ISA = 1;
        feed_packet(session, &target);
    }
    if (packet->kind >= PACKET_EXCEPTION_RETURN)
        session->is_returning =
            packet->kind == PACKET_EXCEPTION_RETURN && session->unit->profile == PROFILE_M;
    feed_packet(session, packet);
}

static bool hold_packet(void *context, const struct etm_packet *packet)
{
    struct speculation *speculation = context;
    const struct session *decoder = speculation->context;
    speculation_add(speculation, packet);
    return !decoder->stopped;
}

/* One session reads the packets, and another decodes those that are committed. */
static void decode_by_packets(const struct trace_unit *unit, const struct opencsd_client *client,
                              struct piece_reader *reader)
{
    struct session decoder = {.unit = unit, .client = client};
    struct speculation speculation = {
        .unit = unit, .release = decode_committed, .context = &decoder};
    open_session(&decoder);
    decode(unit, &(struct opencsd_client){.context = &speculation, .packet = hold_packet},
           (struct cursor){0}, reader);
    speculation_finish(&speculation);
    close_session(&decoder);
}

void opencsd_decode_bytes(const struct trace_unit *unit, const struct opencsd_client *client,
                          struct cursor bytes)
{
    decode(unit, client, bytes, NULL);
}

void opencsd_decode(const struct trace_unit *unit, const struct opencsd_client *client,
                    struct piece_reader *reader)
{
    if (unit_is_v4(unit) && client->element &&
        (unit->registers[TRCIDR8] || unit->profile == PROFILE_M))
        decode_by_packets(unit, client, reader);
    else
        decode(unit, client, (struct cursor){0}, reader);
}

void opencsd_packet_text(const struct trace_unit *unit, const struct etm_packet *packet, char *text,
                         size_t capacity)
{
    ocsd_trace_protocol_t protocol = unit_is_v4(unit)           ? OCSD_PROTOCOL_ETMV4I
                                     : unit->protocol == ETM_V3 ? OCSD_PROTOCOL_ETMV3
                                                                : OCSD_PROTOCOL_PTM;
    if (ocsd_pkt_str(protocol, packet->raw, text, (int)capacity) != OCSD_OK)
        *text = 0;
}
