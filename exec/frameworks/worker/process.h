// A child process, and the messages that pass to and from it: a line of JSON, then raw bytes.
//
// The child leads a process group of its own, which is killed as a whole when the channel is closed
// or this process ends, however it ends. A deadline leaves out the time for which the machine kept
// the group waiting, so a busy machine is not taken for a hang.
#pragma once

#include "ir/base/error.h"

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    json_t *header;
    const uint8_t *bytes;
    size_t size;
} Message;

// A string in the header, or "".
static inline const char *message_text(const Message *message, const char *key) {
    const char *text = json_string_value(json_object_get(message->header, key));
    return text ? text : "";
}

typedef enum {
    CHANNEL_OK,
    CHANNEL_CLOSED,
    CHANNEL_TIMED_OUT,
    CHANNEL_STALLED, // the child waits for the next message, and has not answered this one
    CHANNEL_GARBLED, // what came back is not a message
} ChannelStatus;

// A zeroed one is closed.
typedef struct {
    pid_t pid;
    int socket;   // the child's stdin and stdout
    int lifeline; // never written: the group is killed when it closes
    int log;      // the child's stderr
    uint8_t *buffer;
    size_t capacity;
} Channel;

enum { MAX_COMMAND_WORDS = 8 };

// Starts a command, given as words up to a NULL.
bool channel_open(Channel *channel, const char *const *command, Error *error);
// Gives the child's wait status.
int channel_close(Channel *channel);

// Sends a message, adding "bytes" to its header. With a reply, waits for one: the caller owns its
// header, and its bytes last until the next call.
ChannelStatus channel_call(Channel *channel, const Message *request, double seconds,
                           Message *reply);
// The last lines that the child wrote to stderr, as printable ASCII.
void channel_log_tail(const Channel *channel, char *text, size_t capacity);
bool channel_clear_log(const Channel *channel);
