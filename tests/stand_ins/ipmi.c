/* Preloaded, it plays the kernel's IPMI driver, by the kernel's own header. The "device" is a plain file
 * that holds the BMC's reply to DCMI; an empty one never answers. The replies to Get Device ID and to Lenovo's
 * command are beside it, with .id and .xcc added to its name. Each reply follows a late one to an older request. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/ipmi.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long asked;
static int waiting;
static const char *ending;

static int fail(int cause)
{
    errno = cause;
    return -1;
}

static int is(const struct ipmi_msg *message, int function, int command, const char *data, int length)
{
    return message->netfn == function && message->cmd == command && message->data_len == length &&
           !memcmp(message->data, data, length);
}

static int take_request(const struct ipmi_req *request)
{
    const struct ipmi_system_interface_addr *to = (const void *)request->addr;
    ending = is(&request->msg, 0x2c, 0x02, "\xdc\x01\0\0", 4)       ? ""
             : is(&request->msg, 0x06, 0x01, "", 0)                 ? ".id"
             : is(&request->msg, 0x3a, 0x32, "\x04\x02\0\0\0", 5) ? ".xcc"
                                                                    : NULL;
    if (request->addr_len != sizeof *to || to->addr_type != IPMI_SYSTEM_INTERFACE_ADDR_TYPE ||
        to->channel != IPMI_BMC_CHANNEL || !ending)
        return fail(EINVAL);
    asked = request->msgid;
    waiting = 2;
    return 0;
}

/* A command that has no file is answered as unknown. */
static ssize_t read_reply(int device, struct ipmi_msg *message)
{
    char link[32], path[PATH_MAX + 8] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", device);
    int file = readlink(link, path, PATH_MAX) < 0 ? -1 : open(strcat(path, ending), O_RDONLY);
    if (file < 0) {
        message->data[0] = 0xc1;
        return 1;
    }
    ssize_t length = read(file, message->data, message->data_len);
    close(file);
    return length;
}

static int give_reply(int device, struct ipmi_recv *reply)
{
    ssize_t length = read_reply(device, &reply->msg);
    if (!waiting || length <= 0) {
        usleep(10000);
        return fail(EAGAIN);
    }
    int late = --waiting;
    if (late && length > 3)
        reply->msg.data[3] ^= 0x10;
    reply->recv_type = IPMI_RESPONSE_RECV_TYPE;
    reply->msgid = asked - late;
    reply->msg.data_len = length;
    return 0;
}

int ioctl(int device, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (request == IPMICTL_SEND_COMMAND)
        return take_request(argument);
    if (request == IPMICTL_RECEIVE_MSG_TRUNC)
        return give_reply(device, argument);
    return syscall(SYS_ioctl, device, request, argument);
}
