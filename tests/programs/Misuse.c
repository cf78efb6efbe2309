#include <jni.h>
#include <pthread.h>
#include <string.h>

static jobject kept;

JNIEXPORT void Java_Misuse_keep(JNIEnv *env, jclass cls, jobject object) {
    for (int i = 0; i < 10; i++) kept = (*env)->NewLocalRef(env, object);
}

static void *borrow(void *env) { return (*(JNIEnv *)env)->FindClass(env, "Misuse"); }

JNIEXPORT void Java_Misuse_misuse(JNIEnv *env, jclass cls, jstring name, jobject object, jintArray numbers) {
    const char *how = (*env)->GetStringUTFChars(env, name, NULL);
    jlong wide;
    pthread_t thread;
    if (strcmp(how, "stale") == 0) (*env)->GetObjectClass(env, kept);
    if (strcmp(how, "field") == 0) (*env)->GetIntField(env, object, (*env)->GetFieldID(env, cls, "wide", "J"));
    if (strcmp(how, "array") == 0) (*env)->GetLongArrayRegion(env, numbers, 0, 1, &wide);
    if (strcmp(how, "thread") == 0 && pthread_create(&thread, NULL, borrow, env) == 0) pthread_join(thread, NULL);
    if (strcmp(how, "pending") == 0) {
        (*env)->FindClass(env, "Absent");
        (*env)->GetArrayLength(env, numbers);
        (*env)->ExceptionClear(env);
    }
}
