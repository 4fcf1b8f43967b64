// Declares control programs. They are values: changing one leaves its copies as they were.
#pragma once

#include <poplar/GraphElements.hpp>

namespace poplar {

enum class SyncType { INTERNAL, EXTERNAL, GLOBAL };

namespace program {

class Program : public detail::Remote {
  public:
    using Remote::Remote;
    bool isEmpty() const { return !handle_ || detail::numbers("Program.isEmpty", *this)[0]; }

  protected:
    template <class... Arguments> void become(const char *name, const Arguments &...arguments) {
        handle_ = detail::make(name, arguments...);
    }
};

class Sequence : public Program {
    template <class... Steps>
    using IfPrograms = decltype(std::initializer_list<Program>{std::declval<const Steps &>()...});

  public:
    Sequence() = default;
    Sequence(const DebugContext &) {}
    Sequence(std::initializer_list<Program> steps, const DebugContext & = {}) {
        become("Sequence", ArrayRef<Program>(steps));
    }
    template <class... Steps, class = IfPrograms<Steps...>>
    Sequence(const Program &first, const Steps &...rest) : Sequence({first, rest...}, "") {}

    void add(const Program &step) {
        const Program before = step; // The step may be this sequence.
        detail::post("Sequence.add", ipusimWritable(), before);
    }

    // Returns a handle that no copy shares, so that the simulator may add steps to it.
    const detail::Handle &ipusimWritable() {
        if (!handle_ || handle_.use_count() > 1)
            become("Sequence.copy", *this);
        return handle_;
    }
};

struct Execute : Program {
    explicit Execute(const ComputeSet &computeSet, const DebugContext & = {}) {
        become("Execute", computeSet);
    }
};

// The flags are hints to Poplar's compiler, and change no value.
struct Copy : Program {
    Copy(const Tensor &from, const Tensor &to, bool = false, const DebugContext &name = {}) {
        become("Copy", from, to, nullptr, name);
    }
    Copy(const DataStream &from, const Tensor &to, bool = false, const DebugContext &name = {}) {
        become("Copy", from, to, nullptr, name);
    }
    Copy(const Tensor &from, const DataStream &to, bool = false, const DebugContext &name = {}) {
        become("Copy", from, to, nullptr, name);
    }
    Copy(const RemoteBuffer &from, const Tensor &to, const DebugContext &name = {})
        : Copy(from, to, Tensor(), name) {}
    Copy(const Tensor &from, const RemoteBuffer &to, const DebugContext &name = {})
        : Copy(from, to, Tensor(), name) {}
    Copy(const RemoteBuffer &from, const Tensor &to, const Tensor &offset,
         const DebugContext &name = {}) {
        become("Copy", from, to, offset, name);
    }
    Copy(const Tensor &from, const RemoteBuffer &to, const Tensor &offset,
         const DebugContext &name = {}) {
        become("Copy", from, to, offset, name);
    }
};

// `replicaMap` takes each replica that sends to the one that receives.
struct CrossReplicaCopy : Program {
    CrossReplicaCopy(const Tensor &from, const Tensor &to,
                     const std::map<unsigned, unsigned> &replicaMap, const DebugContext & = {}) {
        std::vector<std::vector<unsigned>> pairs;
        for (const auto &pair : replicaMap)
            pairs.push_back({pair.first, pair.second});
        become("CrossReplicaCopy", from, to, pairs);
    }
};

struct Repeat : Program {
    Repeat(unsigned count, const Program &body, const DebugContext & = {}) {
        become("Repeat", count, body);
    }
};

struct RepeatWhileTrue : Program {
    RepeatWhileTrue(const Program &condition, const Tensor &predicate, const Program &body,
                    const DebugContext & = {}) {
        become("RepeatWhile", true, condition, predicate, body);
    }
};

struct RepeatWhileFalse : Program {
    RepeatWhileFalse(const Program &condition, const Tensor &predicate, const Program &body,
                     const DebugContext & = {}) {
        become("RepeatWhile", false, condition, predicate, body);
    }
};

struct If : Program {
    If(const Tensor &predicate, const Program &then, const Program &otherwise,
       const DebugContext & = {}) {
        become("If", predicate, then, otherwise);
    }
};

struct Switch : Program {
    using Cases = std::vector<std::pair<std::int32_t, Program>>;

    Switch(const Tensor &control, const Cases &cases, const Program &otherwise,
           const DebugContext & = {}) {
        become("Switch", control, otherwise);
        for (const auto &each : cases)
            add(each.first, each.second);
    }
    Switch(const Tensor &control, const Cases &cases) : Switch(control, cases, Program()) {}
    Switch(const Tensor &control, const Program &otherwise) : Switch(control, Cases(), otherwise) {}
    explicit Switch(const Tensor &control) : Switch(control, Cases(), Program()) {}

    Switch &add(std::int32_t value, const Program &body) {
        become("Switch.add", *this, value, body);
        return *this;
    }
};

// Poplar times a block by itself. Here its steps are profiled like any others.
struct Block : Program {
    explicit Block(const Program &body, const DebugContext & = {}) : Program(body) {}
};

struct Call : Program {
    explicit Call(const Function &function, const DebugContext & = {}) { become("Call", function); }
};

struct Sync : Program {
    explicit Sync(SyncType type, const DebugContext & = {}) {
        become("Sync", type == SyncType::INTERNAL ? "internal" : "external");
    }
};

struct WriteUndef : Program {
    explicit WriteUndef(const Tensor &tensor, const DebugContext & = {}) {
        become("WriteUndef", tensor);
    }
};

struct PrintTensor : Program {
    PrintTensor(const std::string &title, const Tensor &tensor, const DebugContext & = {}) {
        become("PrintTensor", title, tensor);
    }
    explicit PrintTensor(const Tensor &tensor) : PrintTensor("", tensor) {}
};

} // namespace program
} // namespace poplar
