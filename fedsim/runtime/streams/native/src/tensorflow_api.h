// The part of TensorFlow's stable C interface that the kernel uses.
//
// The functions are looked up in the TensorFlow that is loaded. So building needs neither its
// headers nor its library, and one build serves every release.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

namespace tf {

struct Construction;
struct Context;
struct Definition;
struct Kernel;
struct Shapes;
struct Status;
struct Tensor;
struct Placement {
  size_t struct_size = sizeof(size_t) + 1;
  unsigned char on_host = 1;
};
enum Code { kOk = 0, kInvalidArgument = 3, kResourceExhausted = 8 };

inline void* find(const char* name) {
  static void* library = dlopen("libtensorflow_framework.so.2", RTLD_NOW | RTLD_NOLOAD);
  return dlsym(library, name);
}

#define TF_FUNCTION(result, name, ...) \
  inline const auto name = reinterpret_cast<result (*)(__VA_ARGS__)>(find("TF_" #name))

TF_FUNCTION(Status*, NewStatus);
TF_FUNCTION(void, DeleteStatus, Status*);
TF_FUNCTION(void, SetStatus, Status*, Code, const char*);
TF_FUNCTION(Code, GetCode, Status*);

TF_FUNCTION(int, TensorType, Tensor*);
TF_FUNCTION(int, NumDims, Tensor*);
TF_FUNCTION(int64_t, Dim, Tensor*, int);
TF_FUNCTION(void*, TensorData, Tensor*);
TF_FUNCTION(void, DeleteTensor, Tensor*);

TF_FUNCTION(Definition*, NewOpDefinitionBuilder, const char*);
TF_FUNCTION(void, OpDefinitionBuilderAddInput, Definition*, const char*);
TF_FUNCTION(void, OpDefinitionBuilderAddOutput, Definition*, const char*);
TF_FUNCTION(void, OpDefinitionBuilderAddAttr, Definition*, const char*);
TF_FUNCTION(void, OpDefinitionBuilderSetShapeInferenceFunction, Definition*,
            void (*)(Shapes*, Status*));
TF_FUNCTION(void, ShapeInferenceContextSetUnknownShape, Shapes*, Status*);
TF_FUNCTION(void, RegisterOpDefinition, Definition*, Status*);

TF_FUNCTION(Kernel*, NewKernelBuilder, const char*, const char*, void* (*)(Construction*),
            void (*)(void*, Context*), void (*)(void*));
TF_FUNCTION(void, RegisterKernelBuilder, const char*, Kernel*, Status*);
TF_FUNCTION(void, OpKernelConstruction_GetAttrSize, Construction*, const char*, int32_t*, int32_t*,
            Status*);
TF_FUNCTION(void, OpKernelConstruction_GetAttrString, Construction*, const char*, char*, size_t,
            Status*);
TF_FUNCTION(void, OpKernelConstruction_GetAttrTensorList, Construction*, const char*, Tensor**, int,
            Status*);
TF_FUNCTION(void, OpKernelConstruction_Failure, Construction*, Status*);

TF_FUNCTION(void, GetInput, Context*, int, Tensor**, Status*);
TF_FUNCTION(void, SetOutput, Context*, int, Tensor*, Status*);
TF_FUNCTION(Tensor*, AllocateTemp, Context*, int, const int64_t*, int, Placement*, Status*);
TF_FUNCTION(void, OpKernelContext_Failure, Context*, Status*);

}  // namespace tf
