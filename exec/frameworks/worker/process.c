#include "exec/frameworks/worker/process.h"

#include "exec/frameworks/worker/activity.h"
#include "ir/base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LIFELINE_FD = 3, READ_SIZE = 1 << 16, MAX_HEADER_SIZE = 1 << 28 };
static const json_int_t MAX_PAYLOAD_SIZE = (json_int_t)1 << 33;

// PR_SET_PDEATHSIG would spare the compilers that the child starts. This shell leaves a watcher in
// the group instead, and then becomes the command.
static const char WATCHER[] = "(read -r _ <&3; kill -s KILL 0) </dev/null >/dev/null 2>&1 &\n"
                              "exec \"$@\" 3<&-";

static int spawn(pid_t *pid, const char *const *command, int socket, int log, int lifeline) {
    const char *words[MAX_COMMAND_WORDS + 5] = {"sh", "-c", WATCHER, "unfuse-worker"};
    for (int i = 0; i < MAX_COMMAND_WORDS && command[i]; i++)
        words[4 + i] = command[i];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, lifeline, LIFELINE_FD);

    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

    int failure = posix_spawn(pid, "/bin/sh", &actions, &attributes, (char **)words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

bool channel_open(Channel *channel, const char *const *command, Error *error) {
    int sockets[2] = {-1, -1};
    int lifeline[2] = {-1, -1};
    int log = memfd_create("unfuse-worker-log", MFD_CLOEXEC);
    bool ready = log >= 0 && fcntl(log, F_SETFL, O_APPEND) == 0 &&
                 socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
                 pipe2(lifeline, O_CLOEXEC) == 0;
    pid_t pid = 0;
    int failure = ready ? spawn(&pid, command, sockets[1], log, lifeline[0]) : errno;
    close(sockets[1]);
    close(lifeline[0]);
    if (failure) {
        close(sockets[0]);
        close(lifeline[1]);
        close(log);
        return error_set(error, "cannot start a worker process: %s", strerror(failure));
    }
    *channel = (Channel){.pid = pid, .socket = sockets[0], .lifeline = lifeline[1], .log = log};
    return true;
}

// A child that has closed its end is usually about to exit, and its own status says more than ours.
static void await_exit(const Channel *channel) {
    struct pollfd end = {.fd = channel->socket, .events = POLLRDHUP};
    if (poll(&end, 1, 0) <= 0)
        return;
    for (int i = 0; i < 100; i++) {
        siginfo_t info = {0};
        waitid(P_PID, (id_t)channel->pid, &info, WEXITED | WNOHANG | WNOWAIT);
        if (info.si_pid)
            return;
        poll(NULL, 0, 10);
    }
}

int channel_close(Channel *channel) {
    if (!channel->pid)
        return 0;
    await_exit(channel);
    kill(-channel->pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(channel->pid, &status, 0));
    close(channel->socket);
    close(channel->lifeline);
    close(channel->log);
    free(channel->buffer);
    *channel = (Channel){0};
    return status;
}

// Waits in slices. One in which the group was at work, or ready to be, costs only the processor
// time that it got. None costs more than its length, in case the whole job was suspended.
static ChannelStatus await(const Channel *channel, short events, double *seconds_left) {
    enum { STALLED_SLICES = 6 };
    const double slice = 0.5;
    double cpu_seconds = HUGE_VAL;
    for (int stalls = 0; *seconds_left > 0;) {
        struct pollfd end = {.fd = channel->socket, .events = events};
        double start = clock_seconds();
        int ready = poll(&end, 1, (int)(slice * 1000));
        double waited = fmin(clock_seconds() - start, slice);
        if (ready > 0) {
            *seconds_left -= waited;
            return CHANNEL_OK;
        }
        // A process that the child started may keep the socket open after its death.
        siginfo_t info = {0};
        waitid(P_PID, (id_t)channel->pid, &info, WEXITED | WNOHANG | WNOWAIT);
        if (info.si_pid)
            return CHANNEL_CLOSED;
        if (isinf(*seconds_left))
            continue;
        Activity now = activity_of(channel->pid);
        double used = fmax(now.cpu_seconds - cpu_seconds, 0);
        cpu_seconds = now.cpu_seconds;
        *seconds_left -= now.is_held_up ? fmin(used, waited) : waited;
        bool is_idle = !now.is_held_up && used == 0;
        stalls = is_idle && activity_awaits_request(channel->pid) ? stalls + 1 : 0;
        if (stalls == STALLED_SLICES)
            return CHANNEL_STALLED;
    }
    return CHANNEL_TIMED_OUT;
}

static bool should_retry(void) { return errno == EINTR || errno == EAGAIN; }

static ChannelStatus send_all(const Channel *channel, const void *bytes, size_t size,
                              double *seconds_left) {
    for (size_t done = 0; done < size;) {
        ChannelStatus status = await(channel, POLLOUT, seconds_left);
        if (status != CHANNEL_OK)
            return status;
        ssize_t sent = send(channel->socket, (const char *)bytes + done, size - done,
                            MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && !should_retry())
            return CHANNEL_CLOSED;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return CHANNEL_OK;
}

static ChannelStatus receive_some(Channel *channel, size_t *filled, double *seconds_left) {
    if (channel->capacity - *filled < READ_SIZE) {
        channel->capacity = 2 * channel->capacity + READ_SIZE;
        channel->buffer = realloc(channel->buffer, channel->capacity);
        if (!channel->buffer)
            abort();
    }
    ChannelStatus status = await(channel, POLLIN, seconds_left);
    if (status != CHANNEL_OK)
        return status;
    ssize_t count =
        recv(channel->socket, channel->buffer + *filled, channel->capacity - *filled, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && !should_retry()))
        return CHANNEL_CLOSED;
    *filled += count > 0 ? (size_t)count : 0;
    return CHANNEL_OK;
}

static ChannelStatus receive(Channel *channel, Message *reply, double *seconds_left) {
    size_t filled = 0;
    const uint8_t *newline = NULL;
    while (!newline) {
        size_t searched = filled;
        ChannelStatus status = receive_some(channel, &filled, seconds_left);
        if (status != CHANNEL_OK)
            return status;
        if (filled > MAX_HEADER_SIZE)
            return CHANNEL_GARBLED;
        newline = memchr(channel->buffer + searched, '\n', filled - searched);
    }
    size_t header_size = (size_t)(newline - channel->buffer) + 1;
    json_t *header = json_loadb((const char *)channel->buffer, header_size, 0, NULL);
    json_int_t size = json_integer_value(json_object_get(header, "bytes"));
    bool sound = json_is_object(header) && size >= 0 && size <= MAX_PAYLOAD_SIZE;
    ChannelStatus status = sound ? CHANNEL_OK : CHANNEL_GARBLED;
    while (status == CHANNEL_OK && filled < header_size + (size_t)size)
        status = receive_some(channel, &filled, seconds_left);
    if (status == CHANNEL_OK && filled > header_size + (size_t)size)
        status = CHANNEL_GARBLED;
    if (status == CHANNEL_OK)
        *reply = (Message){header, channel->buffer + header_size, (size_t)size};
    else
        json_decref(header);
    return status;
}

ChannelStatus channel_call(Channel *channel, const Message *request, double seconds,
                           Message *reply) {
    json_object_set_new(request->header, "bytes", json_integer((json_int_t)request->size));
    char *line = json_dumps(request->header, JSON_COMPACT);
    if (!line)
        abort();
    size_t length = strlen(line);
    line[length] = '\n';
    ChannelStatus status = send_all(channel, line, length + 1, &seconds);
    free(line);
    if (status == CHANNEL_OK)
        status = send_all(channel, request->bytes, request->size, &seconds);
    if (status == CHANNEL_OK && reply)
        status = receive(channel, reply, &seconds);
    return status;
}

void channel_log_tail(const Channel *channel, char *text, size_t capacity) {
    off_t size = lseek(channel->log, 0, SEEK_END);
    off_t start = size >= (off_t)capacity ? size - (off_t)capacity + 1 : 0;
    ssize_t length = pread(channel->log, text, capacity - 1, start);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    text[length > 0 ? length : 0] = '\0';
    for (ssize_t i = 0; i < length; i++)
        if (text[i] != '\n' && (text[i] < ' ' || text[i] > '~'))
            text[i] = '?';
    const char *line = start > 0 ? strchr(text, '\n') : NULL;
    if (line)
        memmove(text, line + 1, strlen(line));
}

bool channel_clear_log(const Channel *channel) { return ftruncate(channel->log, 0) == 0; }
