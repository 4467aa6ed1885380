/* The version of the interface that a plugin declares. Include it in one file of each plugin. */
#ifndef CAPTURE_EMULATE_PLUGIN_VERSION_H
#define CAPTURE_EMULATE_PLUGIN_VERSION_H

#include "capture/emulate/plugin/qemu_api.h"

#include <dlfcn.h>

PLUGIN_EXPORT int qemu_plugin_version = 1;

/* Each QEMU accepts a range of versions, which has started at 2 since this function appeared. */
__attribute__((constructor)) static void choose_version(void)
{
    if (dlsym(RTLD_DEFAULT, "qemu_plugin_num_vcpus"))
        qemu_plugin_version = 2;
}

#endif
