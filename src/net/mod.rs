//! DNS, TLS, HTTP and the address guard.
