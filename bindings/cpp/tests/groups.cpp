// Groups: waiting, failures, nesting and destruction.
#include "harness.hpp"

static int count_leaves(bobbin::thread_pool& pool, int depth) {
    if (depth == 0) return 1;
    int counts[2] = {};
    {
        bobbin::group children(pool);
        for (int& count : counts) children.execute([&] { count = count_leaves(pool, depth - 1); });
    }
    return counts[0] + counts[1];
}

TEST(group_destructor_waits_for_members_added_during_wait) {
    bobbin::thread_pool pool(2);
    bobbin::task_options delayed;
    delayed.delay = 2ms;
    int run_count = 0;
    {
        bobbin::group group(pool);
        group.execute([&] { group.execute([&, capture = tracked()] { ++run_count; }, delayed); },
                      delayed);
    }
    CHECK(run_count == 1 && tracked::live_count == 0);
}

TEST(nested_groups_finish_on_one_thread) {
    bobbin::thread_pool pool(1);
    CHECK(pool.submit([&] { return count_leaves(pool, 8); }).get() == 256);
}

TEST(group_wait_rethrows_first_exception_and_resets_group) {
    bobbin::thread_pool pool(1);
    bobbin::group group(pool);
    const auto make_throwing_task = [](int id) { return [id] { throw test_exception{id}; }; };
    group.execute(make_throwing_task(1));
    auto second = group.submit(make_throwing_task(2));
    auto third = group.submit([] { return 3; });
    CHECK_THROWS_ID(group.wait(), 1);
    CHECK(third.ready());
    CHECK_THROWS_ID(second.get(), 2);

    group.execute(make_throwing_task(4));
    CHECK(group.try_wait() == status::failed);
    group.execute([] { bobbin::this_task::fail(5); });
    CHECK_ERROR(group.wait(), status::failed);
    group.execute(do_nothing);
    CHECK(group.wait_for(bobbin::forever));
}

TEST(moved_group_waits_for_and_cancels_members_of_other_pool) {
    bobbin::thread_pool first(1);
    bobbin::thread_pool second(1);
    bobbin::group group(first);
    bobbin::task_options member_options;
    member_options.group = group;
    bobbin::group moved = std::move(group);
    CHECK_ERROR(group.execute(do_nothing), status::invalid);
    CHECK_ERROR(group.wait(), status::invalid);

    second.execute([] { throw test_exception{1}; }, member_options);
    CHECK_THROWS_ID(moved.wait(), 1);

    const worker_blocker blocker(second);
    second.execute([capture = tracked()] {}, member_options);
    CHECK(!moved.wait_for(1ms));
    moved.cancel();
    CHECK_ERROR(moved.wait(), status::cancelled, "never ran");
}

TEST(group_destroyed_by_own_member_cancels_unstarted_members) {
    bobbin::thread_pool pool(1);
    for (int iteration = 0; iteration < 3; ++iteration) {
        std::optional<bobbin::group> group(pool);
        pool.pause();
        group->execute([] { throw tracked(); });
        group->execute([&] {
            group.reset();
            throw tracked();
        });
        auto sibling = group->submit(do_nothing);
        pool.resume();
        pool.wait_idle();
        CHECK(sibling.wait() == status::cancelled && tracked::live_count == 0);
        CHECK(!bobbin::detail::orphaned_groups.load()->next_orphan);
    }
}

TEST(group_at_nesting_limit_throws_deadlock_and_cancels_member) {
    bobbin::thread_pool pool(1);
    const std::function<void()> recurse = [&] {
        bobbin::group children(pool);
        children.execute(std::cref(recurse));
        children.wait();
    };
    CHECK_ERROR(pool.submit(recurse).get(), status::deadlock);
    pool.wait_idle();
    CHECK(pool.stats().cancelled == 1);
}

TEST(group_wait_reports_failure_in_preference_to_cancellation) {
    bobbin::thread_pool pool(1);
    bobbin::group group(pool);
    const auto submit_fail_fast = [&](const auto& fail) {
        pool.pause();
        group.execute([&group, fail] {
            group.cancel();
            fail();
        });
        group.execute(do_nothing);
        pool.resume();
    };
    submit_fail_fast([] { throw test_exception{1}; });
    CHECK_THROWS_ID(group.wait(), 1);
    submit_fail_fast([] { throw test_exception{2}; });
    CHECK(group.try_wait() == status::failed);
    submit_fail_fast([] { bobbin::this_task::fail(3); });
    CHECK_ERROR(group.wait(), status::failed);
    CHECK(pool.stats().cancelled == 3);
}
