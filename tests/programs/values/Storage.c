#include <jni.h>
#include <stdio.h>

JNIEXPORT jstring JNICALL Java_Storage_throughJni(JNIEnv *env, jclass type, jobjectArray array, jobject holder,
                                                  jobject value) {
    jfieldID point = (*env)->GetFieldID(env, (*env)->GetObjectClass(env, holder), "point", "LTypes$Point;");
    jobjectArray filled = (*env)->NewObjectArray(env, 3, (*env)->GetObjectClass(env, value), value);
    int same = (*env)->IsSameObject(env, (*env)->GetObjectArrayElement(env, array, 0), value);
    int empty = (*env)->GetObjectField(env, holder, point) == NULL;
    (*env)->SetObjectField(env, holder, point, (*env)->GetObjectArrayElement(env, filled, 2));
    (*env)->SetObjectArrayElement(env, array, 1, (*env)->GetObjectField(env, holder, point));
    (*env)->SetObjectArrayElement(env, array, 0, NULL);
    (*env)->MonitorEnter(env, value);
    int unlockable = (*env)->ExceptionCheck(env);
    (*env)->ExceptionClear(env);
    (*env)->NewWeakGlobalRef(env, value);
    int strong = (*env)->ExceptionCheck(env);
    (*env)->ExceptionClear(env);
    char text[16];
    snprintf(text, sizeof text, "%d%d%d%d", same, empty, unlockable, strong);
    return (*env)->NewStringUTF(env, text);
}
