"""Decides which IP addresses the platform may connect to on behalf of an app."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

Network = IPv4Network | IPv6Network
_TRANSLATED = IPv6Network("64:ff9b::/96"), IPv6Network("::/96"), IPv6Network("::ffff:0:0/96")


def permits(allowed: Sequence[Network], address: str) -> bool:
    """Return whether `address` is public, or is in one of the operator's `allowed` networks.

    A NAT64, IPv4-mapped or IPv4-compatible address is judged by the IPv4 address inside it.
    """
    ip = ip_address(address.partition("%")[0])
    if any(ip in network for network in allowed):
        return True
    if isinstance(ip, IPv6Address):
        if any(ip in network for network in _TRANSLATED):
            return permits(allowed, str(IPv4Address(ip.packed[-4:])))
        if ip.sixtofour or ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)
