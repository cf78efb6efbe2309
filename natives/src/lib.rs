//! JNI, the `JVM_*` entry points and the natives that the class library asks of a VM.
