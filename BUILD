load("//:scripts/pytest.bzl", "pytest_test")

pytest_test(
    name = "tests",
    size = "enormous",
    data = glob(
        [
            "bundling/**",
            "docs/**",
            "experiments/**",
            "fedsim/**",
            "requirements/**",
            "scripts/**",
            "tests/**",
        ],
        exclude = ["**/__pycache__/**"],
    ) + [
        "CONTRIBUTING.md",
        "NOTICE",
        "README.md",
        "pyproject.toml",
    ],
    marker = "setup.py",
    # It runs in the checkout, with the environment that scripts/run keeps there.
    tags = ["local"],
)
