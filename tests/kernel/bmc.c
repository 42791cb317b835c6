/* A BMC that knows its own name and DCMI's Get Power Reading, for QEMU's ipmi-bmc-extern device.
 * It waits for QEMU's socket, and ends with its one connection.
 * Usage: bmc SOCKET */
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A message is a sequence number, IPMI's function, command and data, and a checksum. A notice needs no answer. */
enum { END_OF_MESSAGE = 0xa0, END_OF_NOTICE = 0xa1, ESCAPE = 0xaa, ESCAPED_BIT = 0x10 };
enum { HEAD = 3, REPLY_BIT = 0x04 };

#define WORD(number) (number) & 0xff, (number) >> 8

static const uint8_t get_device_id[] = {0x06 << 2, 0x01};
/* Firmware 1.0, IPMI 2.0, and no further devices. */
static const uint8_t device_id[] = {0, 0x20, 1, 1, 0, 0x02, 0, 0, 0, 0, 0, 0};

static const uint8_t get_power_reading[] = {0x2c << 2, 0x02, 0xdc, 0x01, 0, 0};
/* The watts now, at least, at most and on average; the time; a period of 1,000 ms; and "active". */
static const uint8_t power_reading[] = {
    0, 0xdc, WORD(520), WORD(170), WORD(900), WORD(300), 0, 0, 0, 0, WORD(1000), 0, 0, 0x40,
};

static const uint8_t unknown_command[] = {0xc1};

/* Returns the bytes' sum. */
static uint8_t put(FILE *to, const uint8_t *bytes, size_t length)
{
    uint8_t sum = 0;
    for (const uint8_t *byte = bytes; byte < bytes + length; sum += *byte++) {
        bool is_special = *byte == END_OF_MESSAGE || *byte == END_OF_NOTICE || *byte == ESCAPE;
        if (is_special)
            fputc(ESCAPE, to);
        fputc(is_special ? *byte | ESCAPED_BIT : *byte, to);
    }
    return sum;
}

static void answer(FILE *to, const uint8_t *message, size_t length)
{
#define ASKS(request) (length == sizeof request + 2 && !memcmp(message + 1, request, sizeof request))
    const uint8_t head[HEAD] = {message[0], message[1] | REPLY_BIT, message[2]};
    uint8_t sum = put(to, head, HEAD);
    if (ASKS(get_device_id))
        sum += put(to, device_id, sizeof device_id);
    else if (ASKS(get_power_reading))
        sum += put(to, power_reading, sizeof power_reading);
    else
        sum += put(to, unknown_command, sizeof unknown_command);
    put(to, &(uint8_t){-sum}, 1);
    fputc(END_OF_MESSAGE, to);
    fflush(to);
}

static int await_qemu(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        errx(2, "%s is too long for a socket", path);
    strcpy(address.sun_path, path);
    int qemu = socket(AF_UNIX, SOCK_STREAM, 0);
    while (connect(qemu, (struct sockaddr *)&address, sizeof address)) {
        if (errno != ENOENT && errno != ECONNREFUSED)
            err(1, "%s", path);
        usleep(100000);
    }
    return qemu;
}

int main(int count, char **arguments)
{
    if (count != 2)
        errx(2, "usage: bmc SOCKET");
    int qemu = await_qemu(arguments[1]);
    FILE *from = fdopen(qemu, "r"), *to = fdopen(qemu, "w");
    if (!from || !to)
        err(1, "%s", arguments[1]);

    uint8_t message[512];
    size_t length = 0;
    for (int byte; (byte = fgetc(from)) != EOF;) {
        if (byte == END_OF_MESSAGE && length > HEAD)
            answer(to, message, length);
        if (byte == END_OF_MESSAGE || byte == END_OF_NOTICE)
            length = 0;
        else if (length < sizeof message)
            message[length++] = byte == ESCAPE ? fgetc(from) & ~ESCAPED_BIT : byte;
    }
    return 0;
}
