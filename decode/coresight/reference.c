/* Decodes a piece with OpenCSD. Its elements say where flow went only when the next instruction
 * runs, so the packets are watched too, for the targets of last branches. */
#include "base/memory.h"
#include "decode/coresight/opencsd.h"
#include "decode/coresight/tracker.h"
#include "image/code_bytes.h"

struct hint {
    uint64_t address;
    uint64_t after; /* 1 past the offset of its packet; 0 if there is no hint */
};

struct reference {
    struct tracker *tracker;
    enum piece_part part;
    uint64_t length; /* of the piece, without its overlap */
    uint64_t offset; /* of the last packet */
    bool is_done;

    struct hint hints[2];  /* ETMv3 and PTM: the last addresses, the latest first */
    uint64_t last_flow;    /* the offset of the last element that moved flow */
    bool is_muted;         /* ETMv4: an address now is no branch's target */
    bool wants_resume;     /* ETMv4: the next address is an exception's */
    uint64_t last_address; /* that the packet at hand can lead through */

    uint64_t reads; /* of code, since the last element */
    uint64_t code_address;
    struct cursor code;
};

static bool is_stale(const struct reference *reference, uint64_t offset)
{
    const struct piece *piece = reference->tracker->piece;
    const struct coresight *trace = reference->tracker->recording->coresight;
    return trace->stale.count &&
           trace_has_stale(trace, piece->unit, piece->start + offset, piece->start + offset + 1);
}

static void watch_v4_packet(struct reference *reference, const struct etm_packet *packet)
{
    struct tracker *tracker = reference->tracker;
    if (packet->has_address && reference->wants_resume) {
        reference->wants_resume = false;
        /* Before 1.4.2, OpenCSD runs on towards an address that lies behind it, or that only marks
         * a tail chain. */
        reference->last_address =
            tracker_is_return_code(tracker, packet->address) ? 0 : packet->address;
    } else if (packet->has_address && !reference->is_muted) {
        tracker_land(tracker, packet->address, tracker->isa);
    } else if (packet->kind == PACKET_EXCEPTION_RETURN) {
        tracker->leaves_exception = tracker->wants_target && tracker->unit->profile == PROFILE_M;
    } else if (packet->kind == PACKET_TRACE_ON || packet->kind >= PACKET_EXCEPTION) {
        reference->is_muted = true;
        reference->wants_resume = packet->kind == PACKET_EXCEPTION;
    }
}

static bool on_packet(void *context, const struct etm_packet *packet)
{
    struct reference *reference = context;
    reference->offset = packet->offset;
    reference->last_address = UINT64_MAX;
    if (reference->is_done || reference->part == PART_STALE || is_stale(reference, packet->offset))
        return !reference->is_done;
    if (unit_is_v4(reference->tracker->unit)) {
        watch_v4_packet(reference, packet);
    } else if (packet->has_address) {
        reference->hints[1] = reference->hints[0];
        reference->hints[0] = (struct hint){packet->address, packet->offset + 1};
    }
    return true;
}

/* The last address that came before the packet at `offset`, if flow has not moved since. */
static const struct hint *hint_before(const struct reference *reference, uint64_t offset)
{
    const struct hint *hint = &reference->hints[reference->hints[0].after > offset];
    return hint->after > reference->last_flow && hint->after <= offset ? hint : NULL;
}

static void land_by_hint(struct reference *reference, uint64_t offset)
{
    const struct hint *hint = hint_before(reference, offset);
    if (hint)
        tracker_land(reference->tracker, hint->address, reference->tracker->isa);
}

static uint32_t read_code(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
                          uint32_t wanted, uint8_t *into)
{
    (void)space;
    struct reference *reference = (struct reference *)context;
    if (address > reference->last_address || reference->is_done || ++reference->reads > RANGE_LIMIT)
        return 0;
    if (address - reference->code_address >= reference->code.left) {
        reference->code_address = address;
        reference->code = tracker_code(reference->tracker, address);
    }
    struct cursor code = cursor_from(reference->code, address - reference->code_address);
    /* One instruction at a time, or later versions would keep code across a change of process. */
    uint32_t size = (uint32_t)LESSER(code.left, LESSER(wanted, 4));
    if (size)
        memcpy(into, code.at, size);
    if (size < 4 && wanted >= 4)
        size = (uint32_t)code_bytes_join(reference->tracker->space, reference->tracker->code_time,
                                         address, into, 4);
    /* It wants 4 bytes of a 2-byte instruction. */
    if (size / 2 == 1 && wanted >= 4 && into[1] < 0xe8) {
        memset(into + 2, 0, 2);
        return 4;
    }
    return size < 4 ? 0 : size;
}

static enum isa isa_of(ocsd_isa isa)
{
    return isa == ocsd_isa_aarch64 ? ISA_A64 : isa == ocsd_isa_arm ? ISA_A32 : ISA_THUMB;
}

static void on_exception(struct reference *reference, uint64_t offset,
                         const ocsd_generic_trace_elem *element)
{
    struct tracker *tracker = reference->tracker;
    const struct hint *hint = hint_before(reference, offset);
    uint64_t resume = element->excep_ret_addr ? element->en_addr : hint ? hint->address : 0;
    bool is_known = (element->excep_ret_addr || hint) && !tracker_is_return_code(tracker, resume);
    if (is_known)
        tracker_arrive(tracker, resume, tracker->isa);
    if (offset < reference->length)
        tracker_exception(tracker, element->exception_number, is_known ? resume : 0);
}

static void on_flow(struct reference *reference, uint64_t offset,
                    const ocsd_generic_trace_elem *element)
{
    struct tracker *tracker = reference->tracker;
    bool is_exception = element->elem_type == OCSD_GEN_TRC_ELEM_EXCEPTION;
    if (!is_exception && (element->st_addr > reference->last_address ||
                          tracker_is_return_code(tracker, element->st_addr)))
        return;
    reference->is_done = offset >= reference->length;
    if (is_exception) {
        on_exception(reference, offset, element);
    } else if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE) {
        bool is_branch =
            element->last_i_type == OCSD_INSTR_BR || element->last_i_type == OCSD_INSTR_BR_INDIRECT;
        tracker_arrive(tracker, element->st_addr, isa_of(element->isa));
        if (!reference->is_done)
            tracker_run(tracker, element->num_instr_range, element->en_addr,
                        is_branch && element->last_instr_exec);
    } else if (reference->is_done) {
        tracker_arrive(tracker, element->st_addr, tracker->isa);
    } else {
        tracker_stray(tracker, element->st_addr);
    }
    reference->last_flow = offset;
    reference->is_muted = false;
}

static void on_lost_sync(struct reference *reference, uint64_t offset, unsync_info_t reason)
{
    land_by_hint(reference, offset);
    if (reason == UNSYNC_OVERFLOW)
        tracker_lose(reference->tracker, GAP_OVERFLOW);
    else if (reason == UNSYNC_DISCARD)
        tracker_restart(reference->tracker);
    else if (reason != UNSYNC_EOT && reason != UNSYNC_RESET_DECODER && reference->last_flow)
        tracker_lose(reference->tracker, GAP_LOST);
}

/* An ETMv3 indirect branch has no address after it: the code has one where the core had none. */
static void on_missing_address(struct tracker *tracker)
{
    if (!tracker->wants_target)
        return;
    tracker->walker.instructions += tracker->done;
    tracker->done = 0;
    tracker->wants_target = tracker->leaves_exception = false;
    walker_fail(&tracker->walker);
}

static void on_transaction(struct tracker *tracker, trace_memtrans_t what)
{
    enum flow_transaction detail = what == OCSD_MEM_TRANS_COMMIT ? TRANSACTION_COMMIT
                                   : what == OCSD_MEM_TRANS_FAIL ? TRANSACTION_ABORT
                                                                 : TRANSACTION_BEGIN;
    if (detail == TRANSACTION_ABORT)
        tracker_restart(tracker);
    tracker_note(tracker, (struct flow_event){.kind = FLOW_TRANSACTION, .detail = detail});
}

static void on_live_element(struct reference *reference, uint64_t offset,
                            const ocsd_generic_trace_elem *element)
{
    struct tracker *tracker = reference->tracker;
    const ocsd_pe_context *context = &element->context;
    switch (element->elem_type) {
    case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
    case OCSD_GEN_TRC_ELEM_ADDR_NACC:
    case OCSD_GEN_TRC_ELEM_EXCEPTION:
        on_flow(reference, offset, element);
        break;
    case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
        tracker_lose(tracker, GAP_LOST);
        tracker->walker.instructions += element->num_instr_range;
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION_RET:
        tracker->leaves_exception = tracker->wants_target && tracker->unit->profile == PROFILE_M;
        break;
    case OCSD_GEN_TRC_ELEM_TRACE_ON:
        on_lost_sync(reference, offset,
                     element->trace_on_reason == TRACE_ON_OVERFLOW ? UNSYNC_OVERFLOW
                                                                   : UNSYNC_DISCARD);
        break;
    case OCSD_GEN_TRC_ELEM_NO_SYNC:
    case OCSD_GEN_TRC_ELEM_EO_TRACE:
        on_lost_sync(reference, UINT64_MAX, element->unsync_eot_info);
        break;
    case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
        tracker_context(tracker, context->ctxt_id_valid ? (int64_t)context->context_id : -1,
                        context->vmid_valid ? (int64_t)context->vmid : -1);
        reference->code.left = 0;
        break;
    case OCSD_GEN_TRC_ELEM_TIMESTAMP:
        tracker_timestamp(tracker, element->timestamp);
        reference->code.left = 0;
        break;
    case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
        on_missing_address(tracker);
        break;
    case OCSD_GEN_TRC_ELEM_MEMTRANS:
        on_transaction(tracker, element->mem_trans);
        break;
    default:
        break;
    }
    /* The count in an ETMv4 timestamp is part of the next cycle count too. */
    bool is_repeated =
        element->elem_type == OCSD_GEN_TRC_ELEM_TIMESTAMP && unit_is_v4(tracker->unit);
    if (element->has_cc && !is_repeated && offset < reference->length)
        tracker_cycles(tracker, element->cycle_count);
}

static void on_stale_element(struct tracker *tracker, const ocsd_generic_trace_elem *element)
{
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
        tracker->walker.instructions += element->num_instr_range;
    else if (element->elem_type == OCSD_GEN_TRC_ELEM_EXCEPTION)
        tracker_note(tracker, (struct flow_event){.kind = FLOW_EXCEPTION, .flags = FLOW_NO_FRAME});
}

static ocsd_datapath_resp_t on_element(const void *context, ocsd_trc_index_t index, uint8_t id,
                                       const ocsd_generic_trace_elem *element)
{
    (void)id;
    struct reference *reference = (struct reference *)context;
    uint64_t offset = opencsd_widen(index, reference->offset);
    reference->reads = 0;
    if (reference->is_done || is_stale(reference, offset) != (reference->part == PART_STALE))
        return OCSD_RESP_CONT;
    if (reference->part == PART_LIVE)
        on_live_element(reference, offset, element);
    else if (offset < reference->length)
        on_stale_element(reference->tracker, element);
    return OCSD_RESP_CONT;
}

static void on_failure(void *context)
{
    struct reference *reference = context;
    if (reference->part == PART_LIVE && !reference->is_done &&
        !is_stale(reference, reference->offset))
        tracker_lose(reference->tracker, GAP_LOST);
}

void etm_decode_reference(struct tracker *tracker, struct piece_reader *reader,
                          enum piece_part part)
{
    struct reference reference = {
        .tracker = tracker, .part = part, .length = tracker->piece->end - tracker->piece->start};
    struct opencsd_client client = {&reference, on_packet, on_element, read_code, on_failure};
    if (part == PART_STALE) {
        uint32_t why = functions_of_name(tracker->functions, "stale trace, from an earlier pass");
        tracker_note(tracker,
                     (struct flow_event){.kind = FLOW_GAP, .detail = GAP_LOST, .to_function = why});
    }
    opencsd_decode(tracker->unit, &client, reader);
}
