/* The part of `record` that is for microcontrollers. */
#ifndef CLI_RECORD_BOARD_H
#define CLI_RECORD_BOARD_H

#include "capture/board/board.h"

enum board_way {
    BOARD_BY_PROBE,
    BOARD_BY_SWO,
    BOARD_BY_EMULATION,
};

/* Records, writes a pack, and says what happened. Returns the exit code. */
int record_board(enum board_way way, struct board_options *options, const char *path);

#endif
