#include "reconstruct/store/label_set.h"

#define TERMINATOR "\x1f"

/* Every output would show these two bytes as escapes anyway. */
void label_set_append(struct buffer *set, struct cursor text, bool is_cut)
{
    while (text.left) {
        uint8_t byte = cursor_u8(&text);
        if (!byte || byte == *TERMINATOR)
            buffer_printf(set, "\\x%02x", byte);
        else
            buffer_u8(set, byte);
    }
    buffer_text(set, is_cut ? "..." TERMINATOR : TERMINATOR);
}

static void take_text(const char **set, struct buffer *text)
{
    size_t size = strcspn(*set, TERMINATOR);
    text->size = 0;
    buffer_append(text, *set, size);
    *set += size + ((*set)[size] != 0);
}

bool label_set_next(const char **set, struct pprof_label *label)
{
    if (!**set) {
        buffer_free(&label->key);
        buffer_free(&label->value);
        return false;
    }
    take_text(set, &label->key);
    take_text(set, &label->value);
    return true;
}
