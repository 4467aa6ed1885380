/* Reads the type descriptors, which stripping leaves in place. */
#ifndef IMAGE_GO_TYPES_H
#define IMAGE_GO_TYPES_H

#include "image/go/module.h"

/* Finds a field by name, and gives its offset and size. */
bool go_types_g_field(const struct go_module *module, const char *field, uint64_t *offset,
                      uint64_t *size);

/* As go_image_type_at. */
bool go_types_describe(const struct go_module *module, uint64_t address, struct cursor *name,
                       uint64_t *size);

#endif
