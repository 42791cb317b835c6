/* Preloaded, it plays the kernel's IPMI driver, by the kernel's own header. The "device" is a plain file
 * that holds the BMC's reply; an empty one never answers. Each reply follows a late one to an older request. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/ipmi.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long asked;
static int waiting;

static int fail(int cause)
{
    errno = cause;
    return -1;
}

static int take_request(const struct ipmi_req *request)
{
    const struct ipmi_system_interface_addr *to = (const void *)request->addr;
    if (request->addr_len != sizeof *to || to->addr_type != IPMI_SYSTEM_INTERFACE_ADDR_TYPE ||
        to->channel != IPMI_BMC_CHANNEL || request->msg.netfn != 0x2c || request->msg.cmd != 0x02 ||
        request->msg.data_len != 4 || memcmp(request->msg.data, "\xdc\x01\x00\x00", 4))
        return fail(EINVAL);
    asked = request->msgid;
    waiting = 2;
    return 0;
}

static int give_reply(int device, struct ipmi_recv *reply)
{
    ssize_t length = pread(device, reply->msg.data, reply->msg.data_len, 0);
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
