#include <jni.h>
#include <stdint.h>

JNIEXPORT jint JNICALL Java_Checksum_crc32(JNIEnv *env, jclass class, jbyteArray array) {
    jsize length = (*env)->GetArrayLength(env, array);
    /* The array is pinned, not copied, and other threads go on collecting. */
    uint8_t *bytes = (*env)->GetPrimitiveArrayCritical(env, array, NULL);
    if (bytes == NULL) return 0;
    uint32_t crc = ~0u;
    for (jsize i = 0; i < length; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    (*env)->ReleasePrimitiveArrayCritical(env, array, bytes, JNI_ABORT);
    return ~crc;
}
