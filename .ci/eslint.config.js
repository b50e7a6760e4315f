module.exports = [
    require('@eslint/js').configs.recommended,
    {
        languageOptions: {
            sourceType: 'commonjs',
            globals: { clearInterval: 'readonly', console: 'readonly', process: 'readonly', setInterval: 'readonly' },
        },
    },
];
