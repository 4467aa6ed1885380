#include "reconstruct/go/modules.h"

#include "base/memory.h"
#include "image/go/go_image.h"
#include "reconstruct/go/goroutines.h"

static const struct loaded_module *module_of_image(const struct go_process *process,
                                                   const struct image *image)
{
    VECTOR_EACH (module, &process->modules)
        if ((*module)->image == image)
            return *module;
    return NULL;
}

const struct loaded_module *modules_of_function(const struct go_process *process, uint32_t function)
{
    const struct functions *functions = process->scheduler->ledger->timeline->functions;
    return module_of_image(process, functions_get(functions, function)->image);
}

const struct loaded_module *modules_meet(struct go_process *process, uint64_t address)
{
    const struct mapped_code *code = ledger_code_at(process->scheduler->ledger, address);
    const struct loaded_module *known = module_of_image(process, code->image);
    if (known || !code->image || !image_go(code->image))
        return known;
    struct error problem;
    struct loaded_module *module = xmalloc(sizeof *module);
    *module = (struct loaded_module){.image = code->image,
                                     .bias = code->bias,
                                     .is_followed = go_image_has_scheduler(image_go(code->image)),
                                     .marking = marking_open(code->image, &problem)};
    if (!module->marking && *problem.message)
        module->marking_problem = xstrdup(problem.message);
    vector_push(&process->modules, module);
    if (!module->is_followed)
        return module;
    module->goexit = go_image_function_named(image_go(code->image), "runtime.goexit")->start;
    if (module->marking && !process->is_marked)
        goroutines_await_ids(process);
    process->is_marked |= module->marking != NULL;
    process->has_unmarked_code = false;
    VECTOR_EACH (other, &process->modules) {
        (*other)->is_replaced |= *other != module && (*other)->bias == module->bias &&
                                 (*other)->goexit == module->goexit;
        process->has_unmarked_code |=
            (*other)->is_followed && !(*other)->is_replaced && !(*other)->marking;
    }
    return module;
}

void modules_free(struct go_process *process)
{
    VECTOR_EACH (module, &process->modules) {
        free((*module)->marking);
        free((*module)->marking_problem);
        free(*module);
    }
    vector_free(&process->modules);
}
