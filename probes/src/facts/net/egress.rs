//! The results of trying the outside directly, by TCP, UDP and ICMP.
