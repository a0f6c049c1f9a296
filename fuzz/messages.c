#include "fuzz/messages.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { READ_SIZE = 1 << 16 };

bool message_send(int fd, json_t *message) {
    char *line = json_dumps(message, JSON_COMPACT);
    bool sent = line && dprintf(fd, "%s\n", line) > 0;
    free(line);
    json_decref(message);
    return sent;
}

static void make_room(Inbox *inbox) {
    if (inbox->start > 0) {
        inbox->length -= inbox->start;
        memmove(inbox->bytes, inbox->bytes + inbox->start, inbox->length);
        inbox->start = 0;
    }
    if (inbox->length + READ_SIZE <= inbox->capacity)
        return;
    inbox->capacity = 2 * inbox->length + READ_SIZE;
    char *grown = realloc(inbox->bytes, inbox->capacity);
    if (!grown)
        abort();
    inbox->bytes = grown;
}

bool inbox_fill(Inbox *inbox) {
    make_room(inbox);
    char *end = inbox->bytes + inbox->length;
    ssize_t count =
        TEMP_FAILURE_RETRY(inbox->is_file ? pread(inbox->fd, end, READ_SIZE, inbox->offset)
                                          : read(inbox->fd, end, READ_SIZE));
    if (count <= 0)
        return false;
    inbox->offset += count;
    inbox->length += (size_t)count;
    return true;
}

json_t *inbox_take(Inbox *inbox) {
    while (inbox->start < inbox->length) {
        const char *line = inbox->bytes + inbox->start;
        const char *end = memchr(line, '\n', inbox->length - inbox->start);
        if (!end)
            break;
        inbox->start += (size_t)(end - line) + 1;
        json_t *message = json_loadb(line, (size_t)(end - line), 0, NULL);
        if (message)
            return message;
    }
    return NULL;
}

void inbox_close(Inbox *inbox) {
    close(inbox->fd);
    free(inbox->bytes);
    *inbox = (Inbox){.fd = -1};
}
