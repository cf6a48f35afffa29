// The TensorFlow operation FedsimFused, which runs a program that ../assembly.py wrote.

#include <cstdlib>
#include <map>
#include <sstream>
#include <string>

#include "tensor.h"
#include "tensorflow_api.h"

namespace {

// Larger tensors come from TensorFlow's allocator, which keeps to the memory limit.
constexpr Index kMostOnHeap = 32 << 10;
constexpr Index kCacheLine = 64;

struct Status {
  tf::Status* const raw = tf::NewStatus();
  ~Status() { tf::DeleteStatus(raw); }
  bool ok() const { return tf::GetCode(raw) == tf::kOk; }
};

struct Running {
  tf::Context* context;
  Status status;
  const char* operation = "FedsimFused";
  std::vector<Tensor> moving;
};
thread_local Running* running;

struct Failed {};  // The status says why.

std::map<std::string, Operation>& operations() {
  static std::map<std::string, Operation> known;
  return known;
}

Tensor adopt(tf::Tensor* handle, bool writable) {
  Tensor result{Type(tf::TensorType(handle)), {}, static_cast<char*>(tf::TensorData(handle)),
                std::make_shared<Buffer>()};
  result.buffer->handle = handle;
  result.buffer->writable = writable;
  for (int axis = 0; axis < tf::NumDims(handle); ++axis) result.shape.add(tf::Dim(handle, axis));
  return result;
}

Tensor from_tensorflow(Type type, const Shape& shape) {
  tf::Placement placement;
  tf::Tensor* handle = tf::AllocateTemp(running->context, type, shape.axes, shape.rank, &placement,
                                        running->status.raw);
  if (!running->status.ok()) throw Failed();
  return adopt(handle, true);
}

void give(int output, Tensor tensor) {
  tf::Tensor* handle = tensor.buffer->handle;
  bool whole = handle && tf::NumDims(handle) == tensor.shape.rank;
  for (int axis = 0; whole && axis < tensor.shape.rank; ++axis)
    whole = tf::Dim(handle, axis) == tensor.shape[axis];
  if (!whole) {
    Tensor copy = from_tensorflow(tensor.type, tensor.shape);
    std::copy_n(tensor.data, tensor.bytes(), copy.data);
    tensor = copy;
  }
  tf::SetOutput(running->context, output, tensor.buffer->handle, running->status.raw);
}

// A loop's test and body follow it. Its options are their lengths and the test's register.
void run(const Instruction* next, const Instruction* end, Tensor* registers) {
  while (next < end) {
    const Instruction& now = *next++;
    running->operation = now.name;
    if (now.operation) {
      Call call{now, registers};
      now.operation(call);
    } else {
      const Instruction *test = next, *body = test + now.options[0];
      next = body + now.options[1];
      const Tensor& goes_on = registers[now.options[2]];
      auto tested = [&] { return goes_on.shape.rank ? goes_on.size() > 0 : *goes_on.as<bool>(); };
      for (run(test, body, registers); tested(); run(test, body, registers))
        run(body, next, registers);
    }
    for (int released : now.released) registers[released].buffer.reset();
  }
}

// All at once, since a loop's variables may swap.
void move(Call& call) {
  std::vector<Tensor>& values = running->moving;
  for (int i = 0; i < call.inputs(); ++i) values.push_back(call.in(i));
  for (int i = 0; i < call.inputs(); ++i) call.out(i) = std::move(values[i]);
  values.clear();
}

struct Program {
  std::vector<int> arguments, constant_registers, results;
  std::vector<Tensor> constants;
  std::vector<Instruction> instructions;
  int registers;
};

std::vector<int> read_list(std::istream& text) {
  int length;
  text >> length;
  std::vector<int> list(length);
  for (int& entry : list) text >> entry;
  return list;
}

void parse(const std::string& source, Program& program) {
  std::istringstream text(source);
  text.imbue(std::locale::classic());
  text >> program.registers;
  for (auto list : {&program.arguments, &program.constant_registers, &program.results})
    *list = read_list(text);
  for (std::string name; text >> name;) {
    auto found = operations().find(name);
    require(found != operations().end(), "This build of fedsim is out of date. Install it again.");
    program.instructions.push_back({found->first.c_str(), found->second, read_list(text),
                                    read_list(text), read_list(text), read_list(text)});
  }
}

void* create(tf::Construction* node) {
  Status status;
  auto program = std::make_unique<Program>();
  int32_t entries, bytes;
  tf::OpKernelConstruction_GetAttrSize(node, "program", &entries, &bytes, status.raw);
  std::string source(bytes, ' ');
  tf::OpKernelConstruction_GetAttrString(node, "program", source.data(), bytes, status.raw);
  try {
    parse(source, *program);
    std::vector<tf::Tensor*> handles(program->constant_registers.size());
    tf::OpKernelConstruction_GetAttrTensorList(node, "constants", handles.data(), handles.size(),
                                               status.raw);
    if (status.ok())
      for (tf::Tensor* handle : handles) program->constants.push_back(adopt(handle, false));
  } catch (Invalid invalid) {
    tf::SetStatus(status.raw, tf::kInvalidArgument, invalid.cause);
  }
  if (!status.ok()) tf::OpKernelConstruction_Failure(node, status.raw);
  return program.release();
}

void execute(const Program& program) {
  std::vector<Tensor> registers(program.registers);
  auto borrowed = std::make_shared<Buffer>();  // Else threads would contend for reference counts.
  borrowed->writable = false;
  for (size_t i = 0; i < program.constants.size(); ++i) {
    const Tensor& own = program.constants[i];
    registers[program.constant_registers[i]] = {own.type, own.shape, own.data, borrowed};
  }
  for (size_t i = 0; i < program.arguments.size(); ++i) {
    tf::Tensor* handle;
    tf::GetInput(running->context, i, &handle, running->status.raw);
    if (!running->status.ok()) throw Failed();
    registers[program.arguments[i]] = adopt(handle, false);
  }
  const Instruction* first = program.instructions.data();
  run(first, first + program.instructions.size(), registers.data());
  for (size_t i = 0; i < program.results.size(); ++i) give(i, registers[program.results[i]]);
}

void compute(void* program, tf::Context* context) {
  Running here{context};
  running = &here;
  try {
    execute(*static_cast<Program*>(program));
  } catch (Invalid invalid) {
    std::string message = std::string(here.operation) + ": " + invalid.cause;
    tf::SetStatus(here.status.raw, tf::kInvalidArgument, message.c_str());
  } catch (const std::bad_alloc&) {
    tf::SetStatus(here.status.raw, tf::kResourceExhausted, "Out of memory.");
  } catch (Failed) {
  }
  if (!here.status.ok()) tf::OpKernelContext_Failure(context, here.status.raw);
}

Operations control({{"Loop", nullptr}, {"Move", move}});

}  // namespace

Operations::Operations(std::initializer_list<std::pair<const char*, Operation>> named) {
  for (auto [name, operation] : named) operations()[name] = operation;
}

Operation Operations::find(const char* name) { return operations().at(name); }

Buffer::~Buffer() {
  if (handle) tf::DeleteTensor(handle);
  std::free(heap);
}

Tensor allocate(Type type, const Shape& shape) {
  Index bytes = width_of(type);
  for (int axis = 0; axis < shape.rank; ++axis)
    require(shape[axis] >= 0 && !__builtin_mul_overflow(bytes, shape[axis], &bytes),
            "a length is negative or too large");
  if (bytes > kMostOnHeap) return from_tensorflow(type, shape);
  auto buffer = std::make_shared<Buffer>();
  char* data = buffer->few;
  if (bytes > Index(sizeof buffer->few)) {  // Aligned by hand, since aligned_alloc is slow.
    if (!(buffer->heap = std::malloc(bytes + kCacheLine))) throw std::bad_alloc();
    data = static_cast<char*>(buffer->heap) + -uintptr_t(buffer->heap) % kCacheLine;
  }
  return {type, shape, data, std::move(buffer)};
}

// Returns TensorFlow's error code.
extern "C" __attribute__((visibility("default"))) int register_kernel() {
  Status status;
  tf::Definition* definition = tf::NewOpDefinitionBuilder("FedsimFused");
  tf::OpDefinitionBuilderAddInput(definition, "arguments: Tin");
  tf::OpDefinitionBuilderAddOutput(definition, "results: Tout");
  for (auto attribute : {"Tin: list(type) >= 0", "Tout: list(type) >= 0", "program: string",
                         "constants: list(tensor) >= 0"})
    tf::OpDefinitionBuilderAddAttr(definition, attribute);
  tf::OpDefinitionBuilderSetShapeInferenceFunction(definition,
                                                   tf::ShapeInferenceContextSetUnknownShape);
  tf::RegisterOpDefinition(definition, status.raw);
  auto destroy = [](void* program) { delete static_cast<Program*>(program); };
  tf::Kernel* kernel = tf::NewKernelBuilder("FedsimFused", "CPU", create, compute, destroy);
  if (status.ok()) tf::RegisterKernelBuilder("FedsimFused", kernel, status.raw);
  return tf::GetCode(status.raw);
}
