//! Takes a finished message to the recipient's MX, or to the relay.
