// Makes calls to the simulator, and serves its requests until each call returns.
#pragma once

#include <atomic>
#include <ipusim/message.hpp>
#include <mutex>

// These are libpoplar.
extern "C" const char *ipusim_start();
extern "C" void ipusim_send(const void *data, std::size_t size);
extern "C" void ipusim_receive(void *data, std::size_t size);

namespace poplar {
namespace detail {

// The simulator calls this by its address, with a number that says what for.
using Hook = std::function<bool(std::uint64_t)>;

// A call names the handle for its result, or one of these.
enum : std::uint64_t { kReturned, kDiscarded };

class Connection {
  public:
    // It is never destroyed, because static objects may hold handles.
    static Connection &get() {
        static Connection *only = new Connection;
        return *only;
    }

    std::uint64_t newId() { return ++lastId_; }

    void release(std::uint64_t id) {
        std::lock_guard<std::mutex> lock(releasing_);
        released_.push_back(id);
    }

    std::string call(const char *name, std::uint64_t result, const Message &arguments,
                     bool mayPost) {
        std::lock_guard<std::recursive_mutex> lock(calling_);
        const bool waits = !mayPost || alwaysWaits_ || ++calls_[name] <= kWaitedCalls;
        if (waits)
            start();
        if (waits || calls_[name] % kWaitedCalls == 0)
            sendReleases();
        send(name, result, waits, arguments);
        return waits ? serve() : std::string();
    }

    const std::vector<std::int64_t> &factsOf(const Handle &handle);

  private:
    // Once a function has been called this often it is in a loop, and stops waiting for answers.
    enum { kWaitedCalls = 500, kProtocol = 2 };
    enum Request : std::uint64_t { kReturn, kThrow, kRead, kWrite, kPrint, kHook };
    enum Failure : std::uint64_t { kOther, kIndex, kCompilation, kMemory, kTile };

    template <class... Arguments> static Message listOf(const Arguments &...arguments) {
        Message list;
        list.putList(arguments...);
        return list;
    }

    void start() {
        if (const char *why = ipusim_start())
            throw poplar_error(why);
        std::fflush(stdout); // What the program has printed precedes the simulator's warnings.
        if (isStarted_)
            return;
        send("start", 0, true, listOf(+kProtocol));
        serve();
        isStarted_ = true;
    }

    void send(const char *name, std::uint64_t result, bool waits, const Message &arguments) {
        const Message head = listOf(name, result, waits, Message());
        const std::uint64_t size = head.bytes.size() + arguments.bytes.size();
        ipusim_send(&size, sizeof size);
        ipusim_send(head.bytes.data(), head.bytes.size());
        ipusim_send(arguments.bytes.data(), arguments.bytes.size());
    }

    void sendReleases() {
        std::lock_guard<std::mutex> lock(releasing_);
        if (!released_.empty())
            send("release", 0, false, listOf(released_));
        released_.clear();
    }

    std::string serve() {
        std::exception_ptr thrown; // A hook's own exception stands in for the error that it causes.
        for (;;) {
            struct {
                std::uint64_t request, operand, size;
            } head;
            ipusim_receive(&head, sizeof head);
            void *address = reinterpret_cast<void *>(static_cast<std::uintptr_t>(head.operand));
            if (head.request == kRead) {
                ipusim_send(address, head.size);
            } else if (head.request == kWrite) {
                ipusim_receive(address, head.size);
            } else if (head.request == kHook) {
                answer(*static_cast<Hook *>(address), head.size, thrown);
            } else {
                std::string text(head.size, '\0');
                ipusim_receive(&text[0], text.size());
                if (head.request == kReturn)
                    return text;
                if (head.request == kThrow && thrown)
                    std::rethrow_exception(thrown);
                if (head.request == kThrow)
                    fail(head.operand, text);
                std::cout << text << std::flush;
            }
        }
    }

    void answer(const Hook &hook, std::uint64_t purpose, std::exception_ptr &thrown) {
        try {
            send("answer", 0, false, listOf(hook(purpose)));
        } catch (...) {
            thrown = std::current_exception();
            send("answer", 0, false, listOf(nullptr));
        }
    }

    [[noreturn]] static void fail(std::uint64_t failure, const std::string &message) {
        if (failure == kIndex)
            throw index_error(message);
        if (failure == kCompilation)
            throw graph_program_compilation_error(message);
        if (failure == kMemory)
            throw graph_memory_allocation_error(message);
        if (failure == kTile)
            throw application_runtime_error(message);
        throw poplar_error(message);
    }

    std::recursive_mutex calling_; // A stream's callback may call Poplar.
    std::mutex releasing_;
    std::atomic<std::uint64_t> lastId_{kDiscarded};
    std::vector<std::uint64_t> released_;
    std::map<const char *, std::uint64_t> calls_;
    const bool alwaysWaits_ = std::getenv("IPUSIM_WAIT_FOR_CALLS");
    bool isStarted_ = false;
};

inline Object::Object() : id(Connection::get().newId()) {}
inline Object::~Object() { Connection::get().release(id); }

// Calls a function of the simulator, and returns the text or the bytes of its result.
template <class... Arguments> std::string call(const char *name, const Arguments &...arguments) {
    Message list;
    list.putList(arguments...);
    return Connection::get().call(name, kReturned, list, false);
}

// Passes on what a program may have changed since it started the simulator.
inline void shareSurroundings() {
    const std::unique_ptr<char, void (*)(void *)> folder(::realpath(".", nullptr), std::free);
    const char *options = std::getenv("POPLAR_ENGINE_OPTIONS");
    call("surroundings", folder ? folder.get() : ".", options ? options : "");
}

// Calls a function that returns integers.
template <class... Arguments>
std::vector<std::int64_t> numbers(const char *name, const Arguments &...arguments) {
    const std::string bytes = call(name, arguments...);
    std::vector<std::int64_t> result(bytes.size() / sizeof(std::int64_t));
    bytes.copy(reinterpret_cast<char *>(result.data()), bytes.size());
    return result;
}

// Calls a function that returns nothing and reads no host memory. In a loop it does not wait.
template <class... Arguments> void post(const char *name, const Arguments &...arguments) {
    Message list;
    list.putList(arguments...);
    Connection::get().call(name, kDiscarded, list, true);
}

// Calls a function that returns an object. Unless `Waits`, it is posted.
template <bool Waits = false, class... Arguments>
Handle make(const char *name, const Arguments &...arguments) {
    Message list;
    list.putList(arguments...);
    Handle result = std::make_shared<Object>();
    Connection::get().call(name, result->id, list, !Waits);
    return result;
}

inline const std::vector<std::int64_t> &Connection::factsOf(const Handle &handle) {
    std::lock_guard<std::recursive_mutex> lock(calling_);
    if (!handle)
        throw poplar_error("a tensor or a target is used before it has been assigned");
    if (handle->facts.empty())
        handle->facts = numbers("facts", handle);
    return handle->facts;
}

inline const std::vector<std::int64_t> &factsOf(const Remote &remote) {
    return Connection::get().factsOf(remote.ipusimHandle());
}

} // namespace detail
} // namespace poplar
