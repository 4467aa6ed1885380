/* Numbers all the code that a recording can have, in a way that is the same each time that it is
 * opened: the files that it names, then the images that came with it. */
#ifndef DECODE_IMAGES_H
#define DECODE_IMAGES_H

#include "decode/recording.h"

size_t recording_image_count(const struct recording *recording);
/* Whether anything has asked for it yet. */
bool recording_image_is_used(const struct recording *recording, size_t number);
/* Searches for it on first use. NULL if it is not found. */
const struct image *recording_image(const struct recording *recording, size_t number);
/* Changes if the search would find other code, or would fail for another reason. */
uint64_t recording_image_fingerprint(const struct recording *recording, size_t number);

#endif
