/* opencsd-peer TRACE ID CONFIGR IDR0 IDR1 IDR2 FILE@ADDRESS...
 *
 * Decodes one ETMv4 source of a formatted buffer with OpenCSD alone, doing nothing with the result
 * but to print its instruction count. It is the peer for speed, so it holds the code in buffers,
 * which is the library's fastest way. */
#include "base/files/file.h"

#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ocsd_datapath_resp_t count(const void *context, ocsd_trc_index_t index, uint8_t id,
                                  const ocsd_generic_trace_elem *element)
{
    (void)index, (void)id;
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
        *(uint64_t *)context += element->num_instr_range;
    return OCSD_RESP_CONT;
}

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "opencsd-peer: %s\n", message);
    exit(1);
}

static struct mapped_file map(const char *path)
{
    struct mapped_file file;
    struct error error;
    if (!file_map(&file, path, &error))
        fail(error.message);
    if (file.size > UINT32_MAX)
        fail("OpenCSD takes no more than 4 GiB");
    return file;
}

static uint32_t number(const char *text)
{
    return (uint32_t)strtoul(text, NULL, 0);
}

int main(int argc, char **argv)
{
    if (argc < 8)
        fail("usage: opencsd-peer TRACE ID CONFIGR IDR0 IDR1 IDR2 FILE@ADDRESS...");
    ocsd_etmv4_cfg config = {.reg_traceidr = number(argv[2]),
                             .reg_configr = number(argv[3]),
                             .reg_idr0 = number(argv[4]),
                             .reg_idr1 = number(argv[5]),
                             .reg_idr2 = number(argv[6]),
                             .arch_ver = ARCH_V8,
                             .core_prof = profile_CortexA};
    dcd_tree_handle_t tree = ocsd_create_dcd_tree(
        OCSD_TRC_SRC_FRAME_FORMATTED, OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC);
    unsigned char id;
    uint64_t instructions = 0;
    if (!tree ||
        ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_FULL_DECODER, &config,
                               &id) ||
        ocsd_dt_set_gen_elem_outfn(tree, count, &instructions))
        fail("cannot make a decoder");
    for (int i = 7; i < argc; i++) {
        char *at = strrchr(argv[i], '@');
        if (!at)
            fail("code is given as FILE@ADDRESS");
        *at = 0;
        struct mapped_file code = map(argv[i]);
        if (ocsd_dt_add_buffer_mem_acc(tree, strtoull(at + 1, NULL, 0), OCSD_MEM_SPACE_ANY,
                                       code.bytes, (uint32_t)code.size))
            fail("cannot add the code");
    }
    struct mapped_file trace = map(argv[1]);
    for (uint32_t done = 0, used; done < trace.size; done += used) {
        ocsd_datapath_resp_t response = ocsd_dt_process_data(
            tree, OCSD_OP_DATA, done, (uint32_t)trace.size - done, trace.bytes + done, &used);
        if (!OCSD_DATA_RESP_IS_CONT(response) || !used)
            fail("the trace does not decode");
    }
    ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    printf("%" PRIu64 "\n", instructions);
    return 0;
}
