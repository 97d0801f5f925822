"""Commands that run or administer a kernel. They may import the kernel's code."""
