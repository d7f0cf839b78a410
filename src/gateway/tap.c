#include "gateway/tap.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <linux/if_tun.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>

#include "base/frame.h"
#include "base/io.h"

#define TAP_DEVICE "/dev/net/tun"
#define TAP_NAME "eth0"

/*
 * The most that passt may send one connection unacknowledged. It is under the smallest socket buffer that
 * hosts give passt (see start_passt), and costs no speed on a link this short.
 */
enum {
	TCP_WINDOW_BYTES = 128 << 10
};

static struct sockaddr ipv4(const char *text)
{
	union {
		struct sockaddr_in in;
		struct sockaddr any;
	} address = { .in = { .sin_family = AF_INET, .sin_addr = { inet_addr(text) } } };
	return address.any;
}

static int configure_interface(int socket_fd)
{
	struct {
		unsigned long request;
		struct ifreq value;
	} steps[] = {
		{ SIOCSIFMTU, { .ifr_name = TAP_NAME, .ifr_mtu = TAP_MTU } },
		{ SIOCSIFADDR, { .ifr_name = TAP_NAME, .ifr_addr = ipv4(TAP_ADDRESS) } },
		{ SIOCSIFNETMASK, { .ifr_name = TAP_NAME, .ifr_netmask = ipv4(TAP_NETMASK) } },
		{ SIOCSIFFLAGS, { .ifr_name = TAP_NAME, .ifr_flags = IFF_UP } },
	};
	for (size_t i = 0; i < LENGTH(steps); i++)
		if (ioctl(socket_fd, steps[i].request, &steps[i].value) < 0)
			return -1;
	struct rtentry route = { .rt_dst = ipv4("0.0.0.0"),
				 .rt_genmask = ipv4("0.0.0.0"),
				 .rt_gateway = ipv4(TAP_GATEWAY),
				 .rt_flags = RTF_UP | RTF_GATEWAY | RTF_WINDOW,
				 .rt_window = TCP_WINDOW_BYTES };
	return ioctl(socket_fd, SIOCADDRT, &route);
}

/*
 * passt discards every segment that follows a lost one. BBR and F-RTO both send new data while they
 * retransmit, so each retransmission timeout would lead to another, twice as long, until an upload stalls.
 * These settings belong to the sandbox's network namespace, and stay as they are where /proc/sys is
 * read-only.
 */
static void retransmit_in_order(void)
{
	write_text_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_congestion_control", "reno");
	write_text_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_frto", "0");
}

/* Runs in a forked child, because a process with threads cannot enter a user namespace. */
static int create_in_namespace(int socket_fd)
{
	int network_fd = ioctl(socket_fd, SIOCGSKNS);
	int user_fd = network_fd < 0 ? -1 : ioctl(network_fd, NS_GET_USERNS);
	if (user_fd < 0 || setns(user_fd, CLONE_NEWUSER) < 0 || setns(network_fd, CLONE_NEWNET) < 0)
		return -1;
	retransmit_in_order();
	int tap_fd = open(TAP_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	struct ifreq kind = { .ifr_name = TAP_NAME, .ifr_flags = IFF_TAP | IFF_NO_PI };
	return tap_fd < 0 || ioctl(tap_fd, TUNSETIFF, &kind) < 0 || configure_interface(socket_fd) < 0
		       ? -1
		       : tap_fd;
}

int tap_create(int socket_fd, struct error *error)
{
	if (access(TAP_DEVICE, R_OK | W_OK) < 0)
		return fail(error, ERROR_UNAVAILABLE,
			    "this user cannot open " TAP_DEVICE
			    " (%s), which most systems give mode 0666; use "
			    "--allow instead, or have the device opened to this user",
			    strerror(errno));
	cleanup_pair int pair[2] = { -1, -1 };
	pid_t child = frame_pair(pair) < 0 ? -1 : fork();
	if (child < 0)
		return fail_errno(error, "make the sandbox's interface");
	if (child == 0) {
		frame_send_opened(pair[1], create_in_namespace(socket_fd));
		_exit(0);
	}
	close_fd(&pair[1]);
	int32_t number = EPIPE;
	struct frame_fds fds = { 0 };
	frame_receive(pair[0], &number, sizeof(number), &fds);
	waitpid(child, NULL, 0);
	if (fds.count != 1)
		return fail(error, ERROR_UNAVAILABLE, "make the sandbox's interface: %s", strerror(number));
	return fds.fd[0];
}
