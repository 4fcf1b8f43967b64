// This file is all of libpoplar. It starts the simulator's process, and carries bytes to and from
// it. `ipusim env` compiles it, with DEFAULT_PYTHON set to the interpreter that has ipusim.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

// The server finds its ends of the two sockets here. Nothing is ever sent on the lifeline: it
// closes when either process ends, however that happens.
enum { SERVER_CHANNEL = 3, SERVER_LIFELINE = 4, FIRST_SPARE = 10 };

static int channel = -1, lifeline = -1;
static pid_t owner, server;
static volatile sig_atomic_t is_waiting, is_finished;
static char unsent[1 << 16];
static size_t unsent_size;

static void end_with_server(void) {
    static const char text[] = "ipusim: error: the simulator's process has died\n";
    ssize_t written = write(STDERR_FILENO, text, sizeof text - 1);
    (void)written;
    kill(-server, SIGKILL);
    _exit(EXIT_FAILURE);
}

static void check_lifeline(int signal_number) {
    (void)signal_number;
    int saved = errno;
    char byte;
    if (!is_finished && recv(lifeline, &byte, 1, MSG_DONTWAIT) == 0)
        end_with_server();
    errno = saved;
}

// Makes a pair of sockets whose numbers are clear of the standard ones and of the server's.
static int spare_pair(int ends[2]) {
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return -1;
    for (int i = 0; i < 2; i++) {
        int moved = fcntl(ends[i], F_DUPFD_CLOEXEC, FIRST_SPARE);
        close(ends[i]);
        ends[i] = moved;
    }
    return ends[0] < 0 || ends[1] < 0 ? -1 : 0;
}

static int spawn_server(char *python, int its_channel, int its_lifeline) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, its_channel, SERVER_CHANNEL);
    posix_spawn_file_actions_adddup2(&actions, its_lifeline, SERVER_LIFELINE);
    // In a group of its own, the server leaves Ctrl-C to the program, and can end its own children.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char *arguments[] = {python, "-P", "-m", "ipusim._poplar.server", NULL};
    int error = posix_spawnp(&server, python, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

// Starts the server if need be. Returns NULL, or why this process cannot use it.
const char *ipusim_start(void) {
    static char why[1024];
    if (is_finished)
        return "the simulator has already ended, because the program is exiting";
    if (server)
        return getpid() == owner ? NULL : "a forked process cannot use its parent's Poplar";
    char *python = getenv("IPUSIM_PYTHON");
    if (!python || !*python)
        python = DEFAULT_PYTHON;
    int channels[2], lifelines[2];
    if (spare_pair(channels) || spare_pair(lifelines))
        return "cannot open the simulator's sockets";
    int error = spawn_server(python, channels[1], lifelines[1]);
    close(channels[1]);
    close(lifelines[1]);
    if (error) {
        server = 0;
        close(channels[0]);
        close(lifelines[0]);
        snprintf(why, sizeof why,
                 "cannot start %s: %s; set IPUSIM_PYTHON to a Python that has ipusim", python,
                 strerror(error));
        return why;
    }
    owner = getpid();
    channel = channels[0];
    lifeline = lifelines[0];
    // A signal reaches a program that is busy with its own work, and needs no thread library.
    struct sigaction action = {.sa_handler = check_lifeline, .sa_flags = SA_RESTART};
    sigaction(SIGIO, &action, NULL);
    fcntl(lifeline, F_SETOWN, owner);
    fcntl(lifeline, F_SETFL, O_ASYNC);
    return NULL;
}

static void send_all(const char *data, size_t size) {
    while (size) {
        ssize_t sent = send(channel, data, size, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR)
            continue;
        if (sent < 0 && errno == EFAULT)
            raise(SIGSEGV); // The program gave a bad pointer.
        if (sent < 0)
            end_with_server();
        data += sent;
        size -= (size_t)sent;
    }
}

static void send_unsent(void) {
    send_all(unsent, unsent_size);
    unsent_size = 0;
}

// Queues bytes. They leave when the queue is full, or when the program waits for an answer.
void ipusim_send(const void *data, size_t size) {
    if (size > sizeof unsent - unsent_size)
        send_unsent();
    if (size > sizeof unsent) {
        send_all(data, size);
    } else {
        memcpy(unsent + unsent_size, data, size);
        unsent_size += size;
    }
}

void ipusim_receive(void *data, size_t size) {
    is_waiting = 1;
    send_unsent();
    for (char *at = data; size;) {
        ssize_t received = recv(channel, at, size, 0);
        if (received < 0 && errno == EINTR)
            continue;
        if (received < 0 && errno == EFAULT)
            raise(SIGSEGV);
        if (received <= 0)
            end_with_server();
        at += received;
        size -= (size_t)received;
    }
    is_waiting = 0;
}

// Lets the server finish its reports, after the program's static objects have been destroyed.
__attribute__((destructor)) static void finish(void) {
    if (!server || getpid() != owner)
        return;
    is_finished = 1;
    if (is_waiting) {
        kill(-server, SIGKILL); // Another thread, or a signal's handler, is exiting in mid-run.
    } else {
        send_unsent();
        shutdown(channel, SHUT_WR);
    }
    while (waitpid(server, NULL, 0) < 0 && errno == EINTR)
        continue;
}
