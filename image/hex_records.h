/* Intel HEX and Motorola S-records: memory as lines of text, each with its address. */
#ifndef IMAGE_HEX_RECORDS_H
#define IMAGE_HEX_RECORDS_H

#include "image/image.h"

/* Whether one of the first lines of `text` is such a record. */
bool hex_records_is_likely(struct cursor text);
/* An image with a segment for each stretch of memory, by address. Its file is the bytes of those.
 */
struct image *hex_records_open(const char *name, struct cursor text, struct error *error);

#endif
