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

bool inbox_fill(Inbox *inbox) {
    char block[READ_SIZE];
    ssize_t count =
        TEMP_FAILURE_RETRY(inbox->is_file ? pread(inbox->fd, block, READ_SIZE, inbox->offset)
                                          : read(inbox->fd, block, READ_SIZE));
    if (count <= 0)
        return false;
    inbox->offset += count;
    inbox->unread = inbox->unread ? inbox->unread : g_string_new("");
    g_string_append_len(inbox->unread, block, count);
    return true;
}

json_t *inbox_take(Inbox *inbox) {
    json_t *message = NULL;
    for (char *end; !message && inbox->unread && (end = strchr(inbox->unread->str, '\n'));) {
        message = json_loadb(inbox->unread->str, (size_t)(end - inbox->unread->str), 0, NULL);
        g_string_erase(inbox->unread, 0, end + 1 - inbox->unread->str);
    }
    return message;
}

void inbox_close(Inbox *inbox) {
    close(inbox->fd);
    if (inbox->unread)
        g_string_free(inbox->unread, true);
    *inbox = (Inbox){.fd = -1};
}
