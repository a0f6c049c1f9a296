// Messages between the supervisor and its jobs: JSON objects, one a line, each with a `type`.
//
// A job writes to a pipe of its own. The supervisor appends to one file that all jobs read when
// they have time, so it never waits for a job that is in the middle of a compile.
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    int fd;
    bool is_file;
    off_t offset; // how much of a file has been read
    GString *unread;
} Inbox;

// Takes over the message. False if the other side is gone.
bool message_send(int fd, json_t *message);

// Reads once, which for a pipe may block. False at the end.
bool inbox_fill(Inbox *inbox);
// The next whole message, which the caller owns, or NULL.
json_t *inbox_take(Inbox *inbox);
void inbox_close(Inbox *inbox);
