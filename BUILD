# Third-party packages come from the Python on the PATH: install them first, as in the README.
load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "base",
    srcs = [
        "tfa_ext/__init__.py",
        "tfa_ext/_errors.py",
        "tfa_ext/_keras.py",
        "tfa_ext/_preload.py",
        "tfa_ext/_startup.py",
    ],
    data = ["tfa_ext/py.typed"],
    imports = ["."],
)

[
    py_library(
        name = name,
        srcs = glob(["tfa_ext/%s/**/*.py" % name]),
        deps = [":base"] + deps,
    )
    for name, deps in {
        "utils": [],
        "environments": [":utils"],
        "agents": [":utils"],
        "training": [
            ":agents",
            ":environments",
            ":utils",
        ],
        "analysis": [
            ":training",
            ":utils",
        ],
        "cli": [
            ":analysis",
            ":training",
            ":utils",
        ],
    }.items()
]

py_binary(
    name = "tfa-ext",
    srcs = ["tfa_ext/__main__.py"],
    main = "tfa_ext/__main__.py",
    deps = [":cli"],
)

[
    py_test(
        name = path[len("tests/"):-len(".py")],
        size = "medium",
        srcs = [
            path,
            "tests/bazel_main.py",
            "tests/conftest.py",
            "tests/support.py",
            "tfa_ext/__main__.py",
        ],
        args = [path],
        data = ["pyproject.toml"] + glob([
            "*.md",
            "LICENSE",
            "docs/*",
            "examples/*.py",
            "tests/data/**",
        ]),
        legacy_create_init = False,
        main = "tests/bazel_main.py",
        deps = [":cli"],
    )
    for path in glob(["tests/test_*.py"])
]
