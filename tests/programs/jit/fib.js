// Makes 250,830 calls of fib, which are enough for each of V8's compilers to take it up.
function fib(n) {
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

function outer() {
    let sum = 0;
    for (let i = 0; i < 30; i++)
        sum += fib(18);
    return sum;
}

outer();
