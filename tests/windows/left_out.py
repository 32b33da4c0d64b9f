"""The tests of the shared suites that cannot hold in Windows, by reason. Each is part of an id."""

LEFT_OUT = {
    "it needs Linux's modes, limits or terminals": [
        "test_a_runs_folder_is_private",
        "test_past_a_limit_comes_a_refusal_in_bounded_memory",
        "test_a_huge_file_is_not_read_whole",
        "test_terminal.py",
    ],
    "Windows runs no trials": ["test_channels.py*local", "test_a_control_character_cannot_split"],
    "it makes a login shell out of links and scripts": ["test_bootstrap.py"],
    "Windows' ssh has no ControlMaster": ["test_openssh.py::test_*master"],
    "the stand-in for ssh.exe is Linux's ssh, which cannot start a Windows ProxyCommand": [
        "test_gateways_may_be_chained[[]openssh",
        "test_logins_that_cannot_be_shared",
        "test_a_gateway_that_does_not_forward_is_named[[]openssh",
        "test_a_failure_says_whether_the_gateway_or_the_machine_is_at_fault[[]openssh",
        "test_ipv6_works_for_a_machine_and_for_its_gateway[[]openssh",
        "test_a_gateway_that_wants_a_password*openssh",
    ],
    "Linux's ssh cannot use the files that it writes in Windows": [
        "test_we_and_ssh_read_the_hashed_entry",
        "test_paths_may_hold_spaces_and_tokens[[]openssh",
    ],
    "it runs Linux's own programs; `there/test_openssh.py` has its twin": [
        "test_a_proxy_command_runs_in_a_shell",
        "test_identities.py*agent_logs_in",
        "test_a_crowded_agent",
        "test_a_public_half_picks_one_key_of_the_agent",
        "test_a_certificate_logs_in",
        "test_include_match_and_comments",
    ],
}
