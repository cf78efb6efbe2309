//! Class files: parsing, descriptors, bytecode and its analysis.
