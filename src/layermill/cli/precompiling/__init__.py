"""On a command's first run, the spare cores compile the kernels that it will call later.

numba compiles one kernel at a time in a process, and only once it sees the arguments. So `signatures.jsonl`
lists the argument types that each command gives its kernels on the samples, and docs/make_signatures.py
writes it. A kernel that is missing there, or gets other types, is compiled when it is called.
"""
