//! An email as it is stored, and each recipient's signed copy of it.
