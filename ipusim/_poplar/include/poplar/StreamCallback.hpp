// Declares the callbacks that fill and empty streams.
#pragma once

#include <ipusim/connection.hpp>

namespace poplar {

class StreamCallback {
  public:
    enum class Result { Success, NotAvailable };
    virtual ~StreamCallback() = default;
    virtual Result prefetch(void *data) = 0;
    virtual void fetch(void *data) = 0;
    virtual void complete() = 0;
    virtual void invalidatePrefetched() {}
};

class LegacyStreamCallback : public StreamCallback {
  public:
    Result prefetch(void *) override { return Result::NotAvailable; }
    void complete() override {}
};

// Owns a StreamCallback, or a function that serves as its `fetch`.
class StreamCallbackHandle {
  public:
    template <class Callback>
    StreamCallbackHandle(std::unique_ptr<Callback> callback) : callback_(std::move(callback)) {}
    template <class Fetch, class = decltype(std::declval<Fetch &>()(std::declval<void *>()))>
    StreamCallbackHandle(Fetch fetch) : callback_(new Adapter<Fetch>(std::move(fetch))) {}

  private:
    friend class Engine;

    template <class Fetch> struct Adapter : LegacyStreamCallback {
        explicit Adapter(Fetch function) : function(std::move(function)) {}
        void fetch(void *data) override { function(data); }
        Fetch function;
    };

    std::shared_ptr<StreamCallback> callback_;
};

} // namespace poplar
