// The metrics of several pools, and traces.
#include <fstream>
#include <iterator>

#include "harness.hpp"

TEST(format_metrics_writes_each_family_once_for_all_pools) {
    bobbin::thread_pool first(1), second(2);
    const std::string text = bobbin::format_metrics({first, second});
    const std::string help = "# HELP bobbin_max_threads";
    CHECK(text.find(help) != text.npos && text.find(help) == text.rfind(help));
    CHECK(text.find("bobbin_max_threads{") < text.rfind("bobbin_max_threads{"));
    CHECK(bobbin::format_metrics({}).empty());
}

TEST(trace_has_label_and_status_after_failed_write) {
    bobbin::thread_pool pool(1);
    CHECK_ERROR(pool.start_trace(0), bobbin::status::invalid);
    pool.start_trace(10);
    bobbin::task_options options;
    options.label = "parse";
    pool.submit([] { throw std::runtime_error("syntax"); }, options).wait();
    CHECK(pool.try_write_trace("") == bobbin::status::invalid);

    const std::string path = get_temporary_file();
    pool.write_trace(path);
    std::ifstream file(path);
    const std::string text(std::istreambuf_iterator<char>(file), {});
    CHECK(text.find(R"("name":"parse")") != text.npos);
    CHECK(text.find(R"("status":"failed")") != text.npos);
}
