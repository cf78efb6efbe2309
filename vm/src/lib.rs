//! Loading, linking, threads and tiering.
