//! The two sides of the SMTP dialogue.
