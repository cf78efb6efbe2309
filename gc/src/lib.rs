//! The object model, barriers and collectors.
