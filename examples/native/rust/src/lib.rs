use jni::JNIEnv;
use jni::objects::{JByteArray, JClass};

/// On failure an exception is pending, and Java ignores the result.
#[unsafe(no_mangle)]
extern "system" fn Java_Checksum_crc32(env: JNIEnv, _: JClass, array: JByteArray) -> u32 {
    env.convert_byte_array(array).map_or(0, |bytes| crc32fast::hash(&bytes))
}
